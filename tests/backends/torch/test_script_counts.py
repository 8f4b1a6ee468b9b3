"""The hooks' counts of many kinds of loop. They change PyTorch's classes, so they run apart."""

import json
import subprocess
import sys

from support.commands import ROOT


def test_each_kind_of_loop_is_counted_exactly():
    script = ROOT / "tests/support/scripts/torch_loops.py"
    outcome = json.loads(subprocess.check_output([sys.executable, script]))
    assert outcome["fault"] is None
    assert outcome["found"] == outcome["expected"]
    assert outcome["found"]["short_batches"] == [12, 300, None, 0, 0]
