"""What a framework's hooks report of the scripts in `scripts/`, step by step."""

import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
OFFLINE = {"NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu"}


def record(folder, framework, script, ways, **variables):
    """Gives a function from a way's name to its report."""
    finished = subprocess.run(
        [sys.executable, SCRIPTS / "recorded.py", framework, SCRIPTS / script, *ways],
        cwd=folder,
        env={**os.environ, **OFFLINE, **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )

    def report(way):
        assert (folder / f"{way}.json").exists(), finished.stderr[-4000:]
        return json.loads((folder / f"{way}.json").read_text())

    return report


def single_steps(*samples):
    return [[1, each] for each in samples]
