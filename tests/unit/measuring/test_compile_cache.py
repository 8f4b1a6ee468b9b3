"""Which cases keep their compiled code."""

from types import SimpleNamespace

from trainmark.measuring.repeat import Repeat


def test_only_rank_0_fills_jaxs_cache():
    def cache(*agents):
        repeat = SimpleNamespace(
            _case=SimpleNamespace(framework="jax", compile="on"),
            _planned=SimpleNamespace(topology=SimpleNamespace(links=agents), low_memory=False),
            record=SimpleNamespace(series="a"),
        )
        return Repeat._cache(repeat)

    assert cache("alpha", "alpha")
    assert cache("alpha", "beta") is None
