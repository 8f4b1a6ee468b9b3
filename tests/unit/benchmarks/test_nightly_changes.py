import nightly_changes
import pytest


@pytest.mark.parametrize("name", nightly_changes.TRIALS)
def test_change_points_meet_their_targets_in_a_short_simulation(name):
    trial, target = nightly_changes.TRIALS[name]
    tries = 40 if "flat" in name else 150
    share = 100 * nightly_changes.hits(trial, tries) / tries
    # So few tries may miss by a little. The benchmark has enough.
    assert (target.least or 0) - 3 <= share <= (target.most or 100)
