"""Python stacks: caught cheaply while steps run, and read afterwards."""

import dis
import functools
import linecache
import re
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType

from trainmark.models.sending.names import is_sent_code

_TRAINMARK = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
# Their compilers write modules outside their own folders.
_FRAMEWORKS = ("torch.", "tensorflow.", "keras.", "jax.", "paddle.")
_RESUME = dis.opmap.get("RESUME")
# The rest of a function, after a break in the graph that PyTorch compiles.
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.*)_at_\d+")
_IS_GENERATOR = 0x20

# The id of each frame's code, and its instruction. Innermost first.
Caught = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Frame:
    module: str
    function: str
    file: str
    line: int
    is_own: bool = False
    is_generator: bool = False

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line)


# Outermost first.
Stack = tuple[Frame, ...]


class Stacks:
    def __init__(self) -> None:
        self._codes: dict[int, tuple[CodeType, str]] = {}
        self._frames: dict[tuple[int, int], Frame] = {}

    def catch(self, frame: FrameType | None) -> Caught:
        places, codes = [], self._codes
        while frame:
            if (key := id(frame.f_code)) not in codes:
                codes[key] = frame.f_code, str(frame.f_globals.get("__name__"))
            places.append((key, frame.f_lasti))
            frame = frame.f_back
        return tuple(places)

    def read(self, caught: Caught) -> Stack:
        # Python looks for signals as a function starts, when the time was still its caller's.
        if caught and self._codes[caught[0][0]][0].co_code[caught[0][1]] == _RESUME:
            caught = caught[1:]
        return tuple(map(self._frame, reversed(caught)))

    def _frame(self, place: tuple[int, int]) -> Frame:
        if place not in self._frames:
            code, module = self._codes[place[0]]
            self._frames[place] = Frame(
                module,
                _RESUMED.sub(r"\1", code.co_name),
                code.co_filename,
                _line(code, place[1]),
                _is_own(code.co_filename, module),
                bool(code.co_flags & _IS_GENERATOR),
            )
        return self._frames[place]


def _line(code: CodeType, instruction: int) -> int:
    """The jump that closes a loop may have no line, and then the last one before it stands."""
    lines = [line for start, _, line in code.co_lines() if start <= instruction and line]
    return lines[-1] if lines else code.co_firstlineno


@functools.cache
def _is_own(file: str, module: str) -> bool:
    if is_sent_code(file):
        return True
    path = Path(file).resolve()
    if module.startswith(_FRAMEWORKS) or path.is_relative_to(_TRAINMARK) or not path.is_file():
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        # A script is the user's, wherever it lies.
        return file == getattr(sys.modules["__main__"], "__file__", None)
    return not path.is_relative_to(_STANDARD_LIBRARY)
