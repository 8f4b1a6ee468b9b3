"""Which cases keep their compiled code."""

from types import SimpleNamespace

from trainmark.measuring.startup import compile_cache


def test_only_rank_0_fills_jaxs_cache():
    def cache(*agents):
        case = SimpleNamespace(framework="jax", compile="on")
        topology = SimpleNamespace(links=agents)
        return compile_cache(SimpleNamespace(case=case, topology=topology, low_memory=False), "a")

    assert cache("alpha", "alpha")
    assert cache("alpha", "beta") is None
