"""Every command in the manual runs, shortened, unless a comment says what it needs."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import ROOT, cli, free_port
from trainmark.cli.app import read_flags

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = {
    "run": ["--repeats=2", "--warmup=0", "--steps=2"],
    "ab": ["--budget=1", "--warmup=0", "--steps=2"],
    "explain": ["--budget=40", "--warmup=1", "--steps=8"],
    "tune": ["--budget=20"],
    "health": ["--repeats=1", "--threshold=90"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    found = ((shlex.split(line, comments=True), "# needs" in line) for line in lines)
    return [
        (words[words.index("trainmark") + 1 :], needs)
        for words, needs in found
        if "trainmark" in words
    ]


@pytest.fixture(autouse=True)
def beside_the_examples(in_empty_folder):
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_and_link_exists(page):
    for words, _ in commands(page):
        read_flags(words)  # Raises on a flag that is gone.
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_example_suite_plans():
    (suite,) = blocks(ROOT / "docs/suites.md", "toml")
    Path("suite.toml").write_text(suite)
    assert len(trainmark.run("suite.toml", dry_run=True)) == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_every_command_runs(page, background, monkeypatch):
    monkeypatch.setenv("TRAINMARK_SERVER_TOKEN", "secret")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    port = str(free_port())
    for words in (words for words, needs in commands(page) if not needs):
        if words[0] == "serve":
            background(*words, f"--port={port}", as_json=False).await_text("Serving")
            continue
        shorter = SHORTER.get(words[0], [])
        if {"--epochs", "--target-accuracy"} & set(words):
            shorter = ["--repeats=1"]
        # All that follows `--` is the user's command.
        end = words.index("--") if shorter and "--" in words else len(words)
        words[end:end] = shorter
        finished = cli(*(word.replace("8765", port) for word in words))
        # So few steps may give any verdict.
        judged = (
            words[0] in ("ab", "compare")
            and "missing" not in finished.stdout
            and "No verdict" not in finished.stdout
        )
        assert finished.returncode in ((0, 1, 3) if judged else (0,)), (
            words,
            finished.stderr[-2000:],
        )
        assert "Traceback" not in finished.stderr


@pytest.mark.slow
def test_the_python_examples_run(capsys):
    names = {}
    for code in blocks(ROOT / "docs/python.md", "python"):
        exec(code, names)
    assert [each.status for each in names["results"]] == ["ok", "ok"]
    assert len(names["frame"]) == 4
    assert "lr: 0.001 -> 0.002" in capsys.readouterr().out
