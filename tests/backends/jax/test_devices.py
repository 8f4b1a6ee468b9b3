"""Finding and using the card that was asked for."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from trainmark.backends.setup import Setup
from trainmark.errors import CaseError
from trainmark.schema.rank_context import RankContext

from .cards import (
    configured,
    runtime,
)
from .child import Child, in_jax


@in_jax
def squared(matrix):
    configured("fp32")
    return np.array(runtime().squarer(matrix, "float32", 0)(2))


def test_the_peaks_product_has_a_transposed_operand(child):
    assert squared(child, np.array([[1, 2], [3, 4]], np.float32)).tolist() == [[5, 11], [11, 25]]


@in_jax
def of_card(version):
    from trainmark.backends.jax.devices import collective_transport

    card = SimpleNamespace(platform="gpu", client=SimpleNamespace(platform_version=version))
    card.device_kind = "a card"
    with mock.patch("jax.local_devices", lambda: [card]):
        return collective_transport(card), runtime().toolkit().get("rocm")


def test_amds_cards_are_not_said_to_use_nvidias_libraries(child):
    assert of_card(child, "PJRT C API\ncuda 13000") == ("nccl", None)
    assert of_card(child, "PJRT C API\nrocm 60443484") == ("rccl", "60443484")


@in_jax
def why_no_gpu():
    with pytest.raises(CaseError) as caught:
        runtime().require_gpus("jax", (0,))
    return caught.value.reason


def test_a_variable_that_hides_the_card_is_named(child):
    assert "finds no GPU: JAX_PLATFORMS is 'cpu'" in why_no_gpu(child)


@pytest.mark.slow
def test_a_cuda_build_that_fell_back_on_the_cpu_says_why(monkeypatch):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("a real plugin may find the GPU")
    Path("jax_plugins").mkdir()
    plugin = "def initialize(): raise RuntimeError('Unable to load cuDNN. Is it installed?')"
    Path("jax_plugins/broken.py").write_text(plugin)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    with Child(JAX_PLATFORMS="") as alone:
        assert "its plugin did not start (Unable to load cuDNN." in why_no_gpu(alone)


@in_jax
def default_device_of_second_card():
    import jax

    cards = jax.local_devices()
    setup = Setup(
        **vars(configured("fp32").setup)
        | {"device": "gpu", "context": RankContext(device_ids=(1,))}
    )
    with mock.patch("jax.local_devices", lambda backend: cards):
        runtime().configure(setup, contextlib.nullcontext())
    return [device.id for device in jax.numpy.ones(1).devices()]


@pytest.mark.slow
def test_a_users_arrays_are_made_on_the_card_that_was_asked_for():
    with Child(JAX_NUM_CPU_DEVICES="2") as alone:
        assert default_device_of_second_card(alone) == [1]
