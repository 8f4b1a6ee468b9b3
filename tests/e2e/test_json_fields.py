"""What `doctor --json` prints of a real framework still has every released field."""

import json

from support.commands import cli
from support.released import lost_fields


def test_no_released_field_is_lost():
    finished = cli("doctor", "--framework=jax", "--json")
    assert lost_fields("doctor", json.loads(finished.stdout)) == []
