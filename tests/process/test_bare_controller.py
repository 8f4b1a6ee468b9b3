"""The check of a GPU machine calls these functions where nothing can be installed."""

import subprocess
import sys

import pytest

WITHOUT_LIBRARIES = """
import sys
absent = "cloudpickle fastapi IPython jinja2 pandas plotly rich typer"
sys.modules.update(dict.fromkeys(absent.split()))
import trainmark
(result,) = trainmark.run("lenet", framework="numpy", batch_size=2, steps=2, warmup=0, repeats=1)
print(result.status, len(trainmark.load()), trainmark.verify.__name__)
"""


@pytest.mark.usefixtures("numpy_backend")
def test_run_load_and_verify_need_no_library_that_only_shows_or_sends():
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT_LIBRARIES], capture_output=True, text=True
    )
    assert ended.stdout == "ok 1 verify\n", ended.stderr
