"""The options that JAX's compiler is given."""

import trainmark
from support.commands import BRIEFLY


def test_jax_keeps_its_options_unless_the_user_has_chosen(monkeypatch):
    def options():
        return trainmark.run("lenet", framework="jax", **BRIEFLY)[0].settings["compiler_options"]

    assert "REDUCE" in options()
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_experimental_ynn_fusion_type=dot")
    assert options() is None
