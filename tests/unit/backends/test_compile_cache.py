"""Where a worker keeps compiled code."""

import os
import tempfile
from pathlib import Path

import pytest

from trainmark.backends.catalog import keep_compiled_code


@pytest.mark.parametrize(("folder", "is_kept"), [("torchinductor_a_b", False), ("mine", True)])
def test_only_a_cache_that_the_user_chose_is_inherited(folder, is_kept, monkeypatch):
    inherited = Path(tempfile.gettempdir(), folder)
    monkeypatch.setenv("LOGNAME", "a:b")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(inherited))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(inherited / "triton/0"))
    keep_compiled_code("torch", Path("/cold"))
    assert os.environ["TORCHINDUCTOR_CACHE_DIR"] == (str(inherited) if is_kept else "/cold")
    assert ("TRITON_CACHE_DIR" in os.environ) == is_kept
