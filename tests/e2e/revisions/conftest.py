import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def temporary(in_empty_folder, tmp_path, monkeypatch):
    """Tests start in an empty `project`, and checkouts go to the folder that this gives."""
    for name in ("project", "t"):
        Path(tmp_path, name).mkdir()
    monkeypatch.chdir("project")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "t"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "t"
