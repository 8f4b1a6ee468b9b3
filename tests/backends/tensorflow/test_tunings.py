"""The variables that TensorFlow is given."""

import trainmark
from support.commands import BRIEFLY


def test_tuning_never_overrides_the_users_variables(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    monkeypatch.setenv("MALLOC_TOP_PAD_", "4096")
    (result,) = trainmark.run("resnet20", framework="tensorflow", threads=1, **BRIEFLY)
    assert (result.settings["onednn"], result.settings["threads"]) == (False, 1)
    assert result.environment.variables["MALLOC_TOP_PAD_"] == "4096"
