"""Gets the hooks' folder onto the PYTHONPATH of each Python that a command starts."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

STARTUP = str(Path(__file__).parent.parent / "hooks" / "startup")
_STARTS_PYTHON = re.compile(r"python(3(\.\d+)?)?|torchrun|accelerate|deepspeed|fabric|uv|poetry")
_LONGEST_SCRIPT = 2**20
_SHIM = """#!/bin/sh
PYTHONPATH={startup}${{PYTHONPATH:+:$PYTHONPATH}}
export PYTHONPATH
IFS=:
set -f
for folder in $PATH; do
    if [ "$folder" != {shims} ] && [ -x "$folder"/{name} ]; then exec "$folder"/{name} "$@"; fi
done
exit 127
"""


def hooked(
    words: Sequence[str], variables: Mapping[str, str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. `folder` may be written to."""
    changes = {"PYTHONPATH": _first(STARTUP, variables.get("PYTHONPATH"))}
    if any(map(_sets_path_in_shell, words)):
        shims = _write_shims(folder / "bin", os.get_exec_path(variables))
        changes["PATH"] = _first(str(shims), variables.get("PATH"))
    words = list(words)
    for index, word in enumerate(words[1:] if Path(words[0]).name == "env" else (), 1):
        name, equals, value = word.partition("=")
        if not (equals or word.startswith("-")):
            break
        if name == "PYTHONPATH":
            words[index] = f"{name}={_first(STARTUP, value)}"
    return words, {**variables, **changes}


def _first(entry: str, others: str | None) -> str:
    return os.pathsep.join(filter(None, [entry, others]))


def _sets_path_in_shell(word: str) -> bool:
    """Whether it is shell code that does, or names a file of such code."""
    if "PYTHONPATH=" in word:
        return " " in word
    try:
        is_script = Path(word).is_file() and Path(word).stat().st_size < _LONGEST_SCRIPT
        return is_script and not word.endswith(".py") and b"PYTHONPATH=" in Path(word).read_bytes()
    except OSError:
        return False


def _write_shims(shims: Path, path: Sequence[str]) -> Path:
    """They put the folder back, after the script has replaced the variable."""
    shims.mkdir()
    programs = (file for folder in path for file in Path(folder).glob("*"))
    for name in {file.name for file in programs if _STARTS_PYTHON.fullmatch(file.name)}:
        quoted = {"startup": shlex.quote(STARTUP), "shims": shlex.quote(str(shims))}
        (shims / name).write_text(_SHIM.format(name=name, **quoted))
        (shims / name).chmod(0o755)
    return shims
