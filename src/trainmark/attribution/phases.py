"""Which phase of a step each sampled stack is in."""

import functools
import linecache
import re
from collections.abc import Iterable, Sequence

from trainmark.attribution.stacks import Frame, Stack
from trainmark.backends.breakdown import Phase, Rule

# What these call is part of them: a transform may be a layer, and a checkpoint runs layers again.
_ENCLOSING = ("input", "backward")
_COMMON_RULES = (
    Rule("input", r"trainmark\.backends\.(\w+\.)?feeder", "(?!wait$).*"),
    Rule("input", r"trainmark\.(data\..*|worker\.own_loader)"),
    Rule("communication", r"trainmark\.backends\..*", "barrier"),
    # Keras, on any framework. These have frames only in a step that is not compiled.
    Rule("input", r"keras\.src\.trainers\.data_adapters\..*"),
    Rule("forward", r"keras\.src\.(layers\.layer|losses\.loss)", "__call__"),
    Rule("update", r"keras\.src\.optimizers\..*"),
)
# For code that is inside nothing that the framework knows.
_NAMES: dict[Phase, str] = {
    "input": r"__getitems?__|__next__|(.*_)?(batch|batches|collate|augment|preprocess)(_.*)?",
    "forward": r"(.*_)?(forward|loss|criterion)(_.*)?|training_step",
    "update": r"(.*_)?(update|sgd|adamw?|ema)(_.*)?",
}
_TOUCHES_WEIGHTS = re.compile(r"grad|param|weight|variables")
_DESCENDS = re.compile(r"\b(lr|(learning_)?rate|step_size) *\*|-=? *[\d.e-]+ *\* *g|assign_sub")


def phases_of(stacks: Iterable[Stack], rules: Sequence[Rule]) -> dict[Stack, Phase]:
    """By the framework's own frames; failing that by names, and then by the place in the loop."""
    of_frame = functools.cache(lambda frame: _matching((*rules, *_COMMON_RULES), frame))
    known = {stack: _by_frames(map(of_frame, stack)) for stack in set(stacks)}
    within: dict[tuple[str, str], set[Phase]] = {}
    for stack, phase in known.items():
        for frame in stack if phase else ():
            within.setdefault((frame.file, frame.function), set()).add(phase or "other")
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
    placed = [(index, stack) for index, stack in enumerate(ordered) if known[stack]]
    phases: dict[Stack, Phase] = {}
    for index, stack in enumerate(ordered):
        if phase := known[stack]:
            phases[stack] = phase
            continue
        before = [each for at, each in placed if at < index]
        after = next((known[each] for at, each in placed if at > index), None)
        last = known[before[-1]] if before else None
        backward = next((each for each in reversed(before) if known[each] == "backward"), None)
        descends = any(each.is_own and _DESCENDS.search(each.source) for each in stack)
        if descends or (backward and last != "forward" and _touches_weights(stack, backward)):
            phases[stack] = "update"
        elif (after == "backward" and last != "backward") or after == last == "forward":
            phases[stack] = "forward"
        else:
            phases[stack] = "other"
    return phases


def _touches_weights(stack: Stack, backward: Stack) -> bool:
    """By its own lines, from where it parts from the backward pass."""
    for depth, (frame, other) in enumerate(zip(stack, backward, strict=False)):
        if frame != other:
            floors = [other.line, *[0] * len(stack)]
            return any(
                each.is_own and any(map(_TOUCHES_WEIGHTS.search, _with_headers(each, floor)))
                for each, floor in zip(stack[depth:], floors, strict=False)
            )
    return False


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
