"""Which phase of a step each sampled stack is in."""

import functools
import linecache
import re
from collections.abc import Iterable, Sequence

from trainmark.attribution.stacks import Frame, Stack
from trainmark.backends.breakdown import Phase, Rule

# What these call is part of them: a transform may be a layer, and a checkpoint runs layers again.
_ENCLOSING = ("input", "backward")
# Whatever calls a --step-function holds the whole step.
_STEP_FUNCTION = "trainmark.hooks.step_function"
_COMMON_RULES = (
    Rule("input", r"trainmark\.backends\.(\w+\.)?feeder", "(?!wait$).*"),
    Rule("communication", r"trainmark\.backends\..*", "barrier"),
    # Keras, on any framework. These have frames only in a step that is not compiled.
    Rule("input", r"keras\.src\.trainers\.data_adapters\..*"),
    Rule("forward", r"keras\.src\.(layers\.layer|losses\.loss)", "__call__"),
    Rule("update", r"keras\.src\.optimizers\..*"),
)
# For code that is inside nothing that the framework knows.
_NAMES: dict[Phase, str] = {
    "input": r"__getitems?__|__next__|(.*_)?(collate|augment|preprocess)(_.*)?|.*batch_to_device"
    r"|_?(get|next|load|make|sample|fetch|read|prepare)_(.*_)?(batch|batches|inputs)(_.*)?",
    "forward": r"(.*_)?(forward|loss|criterion)(_.*)?|training_step",
    "update": r"(.*_)?(update|sgd|adamw?|ema)(_.*)?",
}
_TOUCHES_WEIGHTS = re.compile(r"grad|param|weight|variables")
_GIVES_VALUE = re.compile(r"^\s*([\w., ]+ [+*-]?= |return )")
_DESCENDS = re.compile(r"\b(lr|(learning_)?rate|step_size) *\*|-=? *[\d.e-]+ *\* *g|assign_sub")


def phases_of(stacks: Iterable[Stack], rules: Sequence[Rule]) -> dict[Stack, Phase]:
    """By the framework's own frames; failing that by names, and then by the place in the loop."""
    of_frame = functools.cache(lambda frame: _matching((*rules, *_COMMON_RULES), frame))
    known = {stack: _by_frames(map(of_frame, stack)) for stack in set(stacks)}
    within: dict[tuple[str, str], set[Phase]] = {}
    for stack, phase in known.items():
        for depth, frame in enumerate(stack):
            inside = within.setdefault((frame.file, frame.function), set())
            if phase and phase != "communication":
                inside.add(phase)
            if any(each.module == _STEP_FUNCTION for each in stack[depth:]):
                inside.add("other")
    named = {stack: phase or _by_names(stack, within) for stack, phase in known.items()}
    return _by_place(named)


def _matching(rules: Sequence[Rule], frame: Frame) -> Phase | None:
    for rule in rules:
        if (
            re.fullmatch(rule.module, frame.module)
            and re.fullmatch(rule.function, frame.function)
            and re.search(rule.source, frame.source)
        ):
            return rule.phase
    return None


def _by_frames(phases: Iterable[Phase | None]) -> Phase | None:
    """The innermost decides, since an optimizer may call a closure that makes both passes."""
    found: Phase | None = None
    for phase in phases:
        if phase == "communication":
            return phase
        if phase == "compiled" and found:
            # A wait for the device is no wait for input, and a layer may be compiled by itself.
            found = phase if found == "input" else found
            continue
        if phase and found not in _ENCLOSING:
            found = phase
    # Such as a closure's own lines.
    return None if found == "other" else found


def _by_names(stack: Stack, within: dict[tuple[str, str], set[Phase]]) -> Phase | None:
    """A function's name counts only if no other phase was seen inside it."""
    for frame in stack:
        if frame.module.startswith("trainmark."):
            continue
        inside = within.get((frame.file, frame.function), set())
        is_loader = frame.is_own and frame.is_generator and frame.function != "<genexpr>"
        for phase, names in _NAMES.items():
            fits = re.fullmatch(names, frame.function) or (is_loader and phase == "input")
            if fits and inside <= {phase}:
                return phase
    return None


def _by_place(known: dict[Stack, Phase | None]) -> dict[Stack, Phase]:
    """Stacks that are sorted by their lines stand in the order of the training loop's body."""
    ordered = sorted(known, key=lambda stack: [(f.file, f.function, f.line) for f in stack])
    following: dict[Stack, Phase | None] = {}
    after = None
    for stack in reversed(ordered):
        following[stack] = after = known[stack] or after
    phases: dict[Stack, Phase] = {}
    last, backward = None, None
    for stack in ordered:
        if phase := known[stack]:
            last, backward = phase, stack if phase == "backward" else backward
        elif _is_update(stack, backward if last != "forward" else None):
            phase = "update"
        elif last == "forward" and following[stack] in ("forward", "backward"):
            phase = "forward"
        elif last != "backward" and following[stack] == "backward" and _has(stack, _GIVES_VALUE):
            # A model that is written without layers.
            phase = "forward"
        phases[stack] = phase or "other"
    return phases


def _has(stack: Stack, pattern: re.Pattern[str]) -> bool:
    return any(each.is_own and pattern.search(each.source) for each in stack)


def _is_update(stack: Stack, backward: Stack | None) -> bool:
    """It descends a gradient, or it comes after the backward pass and touches the weights."""
    if _has(stack, _DESCENDS):
        return True
    depth, line = _parting(stack, backward) if backward else _backward_above(stack)
    floors = [line, *[0] * len(stack)]
    return any(
        each.is_own and any(map(_TOUCHES_WEIGHTS.search, _with_headers(each, floor)))
        for each, floor in zip(stack[depth:], floors, strict=False)
    )


def _parting(stack: Stack, backward: Stack) -> tuple[int, int]:
    """The depth at which they part, and the line there that leads to the backward pass."""
    pairs = enumerate(zip(stack, backward, strict=False))
    return next(((at, b.line) for at, (a, b) in pairs if a != b), (len(stack), 0))


def _backward_above(stack: Stack) -> tuple[int, int]:
    """Likewise from the source, since a pass may be too short to be sampled."""
    for depth, frame in enumerate(stack):
        for number in range(frame.line - 1, 0, -1) if frame.is_own else ():
            text = linecache.getline(frame.file, number)
            if ".backward(" in text:
                return depth, number
            # Further up is another function, or another loop.
            if re.match(r"\s*def |(for|while|if) ", text):
                break
    return len(stack), 0


def _with_headers(frame: Frame, floor: int) -> list[str]:
    """Its line, and those that open the blocks around it, below that line of its function."""
    found, indent = [], float("inf")
    for number in range(frame.line, floor, -1):
        text = linecache.getline(frame.file, number)
        code = text.partition("#")[0].strip()
        if code and (own := len(text) - len(text.lstrip())) < indent:
            if code.startswith("def "):
                break
            found.append(code)
            indent = own
    return found
