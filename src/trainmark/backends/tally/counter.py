"""The part of the hooks that eager frameworks share: noting events, cheaply, and adding them up."""

import itertools
import os
import threading
import weakref
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmark.backends.hooks import Counted, Counter, Interlude, Listener
from trainmark.backends.tally.evaluation import EvaluationFinder, interludes
from trainmark.backends.tally.events import Call, Fetch, Mode, Step, Stream
from trainmark.backends.tally.samples import SampleTally, UncountableError
from trainmark.backends.tally.tensors import PLAIN, is_unbatched, tensors_in, tokens_of
from trainmark.data.batch_layout import layout_of
from trainmark.data.batches import Shape, is_array, shape_of

_MOST_OUTPUTS, _MOST_SOURCES = 8, 8
# A step with more is taken to make no updates that we can see, and its events are dropped.
_MOST_EVENTS = 500_000


@dataclass(frozen=True)
class ModuleFacts:
    number: int
    # One of its weights, to see them change.
    weight: Callable[[], Any]
    # Whether any of its layers takes samples along the second axis.
    time_major: bool = False
    # The token that its embedding takes for padding.
    padding: int | None = None
    # By position, the names of the parameters that take a mask.
    masks: dict[int, str] = field(default_factory=dict)


class EagerCounter(Counter):
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        # Within a module, a loader or an interlude. Inner calls read this, and do nothing else.
        self.inside = False
        # A backend may replace it with one that its compiler leaves alone.
        self.after_call: Callable[..., object] = listener.guarded
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.trained_modules: weakref.WeakSet[Any] = weakref.WeakSet()
        self._thread = threading.get_ident()
        self._steps = [Step()]
        self._facts: weakref.WeakKeyDictionary[Any, ModuleFacts | None] = (
            weakref.WeakKeyDictionary()
        )
        self._sources: deque[tuple[Callable[[], Any], int]] = deque(maxlen=_MOST_SOURCES)
        # Of each module, the last call whose inputs were examined, with their shapes.
        self._latest: dict[int, tuple[list[Shape] | None, Call]] = {}
        self._numbers = itertools.count(1)
        self._backwards, self._is_in_backward = 0, False
        self._leading: Callable[[], Any] = lambda: None
        self._following: set[int] = set()
        self._settled = self._settled_before = False
        self._has_loader = False
        self._evaluation, self._tally = EvaluationFinder(), SampleTally()
        os.register_at_fork(after_in_child=self._after_fork)

    @abstractmethod
    def examine(self, module: Any, number: int) -> ModuleFacts | None:
        """None for a module without weights."""

    @abstractmethod
    def is_computed(self, tensor: Any) -> bool:
        """Whether a backward pass would go on from it, to the operation that made it."""

    @abstractmethod
    def on_gradient(self, tensor: Any, then: Callable[..., None]) -> None: ...

    @abstractmethod
    def version(self, tensor: Any) -> int:
        """A count that rises when it is changed in place."""

    def is_recomputing(self) -> bool:
        return False

    def on_graph(self, outputs: Sequence[Any]) -> None:
        """A call has given these, with the graph that made them."""

    def compilations(self) -> int:
        return 0

    def uncountable(self) -> str | None:
        """Why no count of this process can stand."""
        return None

    def mute(self, muted: bool) -> None:
        self.inside = muted

    def call(self, run: Any, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A module's call, while `inside` is false."""
        if threading.get_ident() != self._thread or self.is_recomputing():
            return run(module, *args, **kwargs)
        start = self.listener.now()
        self.inside = True
        try:
            output = run(module, *args, **kwargs)
        finally:
            self.inside = False
        self.after_call(self._note_call, module, args, kwargs, output, start)
        return output

    def fetch(self, run: Any, owner: Any, stream: Stream, brings_batch: bool = True) -> Any:
        """A loader's `__next__`, or else its `__iter__`."""
        in_background = threading.get_ident() != self._thread
        if self.inside and not in_background:
            return run(owner)
        self._has_loader = True
        if not (in_background or brings_batch):
            self._settle()
        event = Fetch(stream, self.listener.now(), 0.0, in_background=in_background)
        if not in_background:
            self.inside = True
        try:
            result = run(owner)
        finally:
            if not in_background:
                self.inside = False
            event.end = self.listener.now()
            event.items = stream.sizes.popleft() if brings_batch and stream.sizes else None
            self._note(event)
        if brings_batch:
            event.batch = self.listener.guarded(layout_of, result) or ()
        return result

    def on_mode(self, module: Any, training: bool) -> None:
        """Before the mode of a module changes, from outside any other."""
        facts = self.listener.guarded(self._known, module)
        if facts and threading.get_ident() == self._thread:
            self._settle()
            self._note(Mode(training, now := self.listener.now(), now))

    def on_update(self, optimizer: Any) -> None:
        """Of several optimizers, the one that is stepped most often leads, and ends each step."""
        if self._leading() is not optimizer:
            self.optimizers.add(optimizer)
            if self._leading() is not None and id(optimizer) not in self._following:
                self._following.add(id(optimizer))
                return
            self._leading = weakref.ref(optimizer)
            if not self.is_recomputing():
                self._thread = threading.get_ident()
        self._following.clear()
        self._settled_before, self._settled = self._settled, False
        self._steps.append(Step())
        self._sources.clear()
        self.listener.on_update(self)

    def count(self) -> Counted:
        steps, self._steps = self._steps[:-1], self._steps[-1:]
        samples, waited, idle, reason = 0, 0.0, 0.0, self.uncountable()
        tokens: list[Any] = []
        found: list[Interlude] = []
        for step in steps:
            evaluating = self._evaluation.find(step)
            found += interludes(step, evaluating)
            fetches = [fetch for fetch in step.fetches if fetch not in evaluating]
            waited += sum(each.end - each.start for each in fetches if not each.in_background)
            idle += self._evaluation.seconds_in_doubt(step, evaluating)
            try:
                counted, calls = self._tally.count(step.calls, fetches)
            except UncountableError as error:
                counted, calls, reason = 0, [], reason or str(error)
            samples += counted
            tokens += [call.tokens for call in calls] or [None]
        has_tokens = not reason and all(each is not None for each in tokens)
        return Counted(
            samples=None if reason else samples,
            reason=reason,
            tokens=sum(map(int, tokens)) or None if has_tokens else None,
            input_wait_seconds=waited if self._has_loader else None,
            compilations=self.compilations(),
            interludes=tuple(found),
            seconds_in_doubt=idle,
        )

    def _note(self, event: Fetch | Call | Mode) -> None:
        events = self._steps[-1].events
        if len(events) == _MOST_EVENTS:
            events.clear()
        events.append(event)

    def _settle(self) -> None:
        """Keeps the device's queue out of an evaluation's time, unless each step would pay."""
        self._settled = True
        if not self._settled_before:
            self.listener.guarded(self.wait)

    def _known(self, module: Any) -> ModuleFacts | None:
        try:
            return self._facts[module]
        except KeyError:
            facts = self._facts[module] = self.examine(module, next(self._numbers))
            return facts

    def _note_call(
        self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any, start: float
    ) -> None:
        if not (facts := self._known(module)):
            return
        end = self.listener.now()
        # This runs in each step, so the commonest call takes the shortest way.
        is_flat = not kwargs and all(map(is_array, args))
        given = dict(enumerate(args)) if is_flat else _without_settings(args, kwargs)
        inputs = args if is_flat else tensors_in(given)
        outputs = tensors_in(output)
        source = self._source(inputs[0] if inputs else None)
        call = Call(facts.number, start, end, source=source, in_training_mode=module.training)
        self._is_in_backward = False
        self._note(call)
        if not (computed := list(filter(self.is_computed, outputs[:_MOST_OUTPUTS]))):
            return
        call.has_graph, call.is_entry = True, not any(map(self.is_computed, inputs))
        call.is_probe = bool(inputs) and getattr(inputs[0], "requires_grad", False)

        def reached(*_gradients: Any) -> None:
            self._backwards += not self._is_in_backward
            self._is_in_backward = True
            call.backward = call.backward or self._backwards

        for tensor in computed:
            self.on_gradient(tensor, reached)
        call.weights_version = 0 if (weight := facts.weight()) is None else self.version(weight)
        shapes = list(map(shape_of, (*inputs, computed[0]))) if is_flat else None
        earlier_shapes, earlier = self._latest.get(facts.number, (None, call))
        if shapes and shapes == earlier_shapes and earlier.is_entry and earlier.tokens is None:
            call.inputs, call.is_doubtful = earlier.inputs, earlier.is_doubtful
            return
        self._latest[facts.number] = shapes, call
        self.listener.on_training(start)
        self.trained_modules.add(module)
        self.on_graph(computed)
        if call.is_entry and inputs:
            call.inputs = layout_of(given)
            call.is_doubtful = facts.time_major or is_unbatched(call.inputs, inputs[0], outputs)
            named = {facts.masks.get(key, key): value for key, value in given.items()}
            call.tokens = tokens_of(named, inputs[0], outputs, facts.padding)

    def _source(self, tensor: Any) -> int:
        for reference, number in self._sources:
            if tensor is not None and reference() is tensor:
                return number
        number = next(self._numbers)
        if tensor is not None:
            self._sources.append((weakref.ref(tensor), number))
        return number

    def _after_fork(self) -> None:
        """The child may be a rank, whose only thread this is."""
        self._thread, self._steps = threading.get_ident(), [Step()]


def _without_settings(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Any, Any]:
    return {k: v for k, v in (*enumerate(args), *kwargs.items()) if type(v) not in PLAIN}
