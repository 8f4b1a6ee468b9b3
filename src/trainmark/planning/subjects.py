"""What is to be measured: one class for each kind of model."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from trainmark.backends.catalog import FRAMEWORKS, default_variables
from trainmark.data.dataset import Dataset
from trainmark.errors import CaseError, InputError
from trainmark.launch.links import Link
from trainmark.launch.messages import Program
from trainmark.launch.session import open_session
from trainmark.models.catalog import MODELS
from trainmark.models.hf.config import local_config
from trainmark.models.hf.names import may_be_hf
from trainmark.models.model import Recipe
from trainmark.models.obstacles import has_tree_options, obstacle
from trainmark.models.own import read_source
from trainmark.models.sending.parcel import SentFunction
from trainmark.models.transformer import block_paths
from trainmark.options.declarations import OPTIONS, Options
from trainmark.planning.datasets import fit_dataset
from trainmark.planning.revision.checkout import Checkout
from trainmark.schema.case import SYNTHETIC, Assignments, Case
from trainmark.schema.record import Code, Workload
from trainmark.worker.protocol import Describe, ModelInfo
from trainmark.worker.setup import describe_workload, make_tree

_MISSING_IMPORT = re.compile("ModuleNotFoundError|is not installed for")


class Subject(ABC):
    # Whether trainmark reads the data, and so checks it beforehand.
    takes_dataset = True
    # The one that it runs in, if it is bound to one.
    framework: str | None = None
    has_optimizer = False
    has_loader = False
    # Of an own model: what `--set` gives its function, and the code that it imports at once.
    assignments: Assignments | None = None
    code: Code | None = None
    checkout: Checkout | None = None
    # Where it is known without a data set.
    fixed_workload: Workload | None = None
    idle_parameters = 0

    def __init__(self, recipe: Recipe, source: str | None = None) -> None:
        self.recipe = recipe
        # An own model's file, for hosts that lack it, or the parcel of a function.
        self.source = source

    @abstractmethod
    def takes(self, option: str) -> bool:
        """Whether `image_size`, `seq_len`, `layout` or `layers` means anything to it."""

    @abstractmethod
    def has_real_data(self, options: Options) -> bool: ...

    def dataset(self, found: Dataset | None, options: Options) -> Dataset | None:
        return None

    def workload(self, case: Case, dataset: Dataset) -> Workload | None:
        """None where only a worker can build the model."""
        return None

    def obstacle(self, case: Case, dataset: Dataset | None) -> str | None:
        """Why its layers cannot be trained so, where that is known without a worker."""
        return None

    def refusal(self, case: Case, of_framework: str | None) -> str | None:
        """Why it cannot run the case, given the framework's own reason."""
        return of_framework


class _LayerTree(Subject):
    def takes(self, option: str) -> bool:
        return option == "layers" or (self.recipe.task == "images") == (option != "seq_len")

    def has_real_data(self, options: Options) -> bool:
        return options.data != SYNTHETIC

    def dataset(self, found: Dataset | None, options: Options) -> Dataset | None:
        """None in a dry run on real data, which is not opened."""
        is_known = found or not self.has_real_data(options)
        return fit_dataset(self.recipe, found, options) if is_known else None


class BuiltInModel(_LayerTree):
    def __init__(self, name: str) -> None:
        super().__init__(Recipe(**{k: v for k, v in vars(MODELS[name]).items() if k != "build"}))

    def takes(self, option: str) -> bool:
        if option == "layers":
            model = MODELS[self.recipe.name]
            return bool(block_paths(model.build(model.input_shape, model.classes)))
        return super().takes(option)

    def obstacle(self, case: Case, dataset: Dataset | None) -> str | None:
        if not (dataset and has_tree_options(case)):
            return None
        tree = make_tree(case, self.recipe, dataset)
        return obstacle(tree.network, tree.input_shape, case)

    def workload(self, case: Case, dataset: Dataset) -> Workload:
        return describe_workload(self.recipe, make_tree(case, self.recipe, dataset), dataset)


class OwnLayers(_LayerTree):
    def __init__(self, info: ModelInfo, options: Options) -> None:
        super().__init__(info.recipe)
        size = "image_size" if self.takes("image_size") else "seq_len"
        if "input_shape" not in info.takes:
            _check_reach(info, {size: getattr(options, size)}, "input_shape")
        _check_reach(info, {"classes": options.classes not in (None, info.recipe.classes)})


class NativeModel(Subject):
    takes_dataset = False

    def __init__(self, info: ModelInfo, options: Options) -> None:
        super().__init__(info.recipe)
        name = info.recipe.name
        self.framework, self._parameters = info.framework, info.takes
        self.has_optimizer, self.has_loader = info.has_optimizer, info.has_loader
        self._has_step = info.has_step
        sizes = {*options.batch_size, *options.global_batch_size} - {info.recipe.cpu_batch_size}
        wanted = {
            "batch_size": sizes,
            "classes": options.classes,
            "image_size": options.image_size,
            "seq_len": options.seq_len,
            "data": options.data != SYNTHETIC,
        }
        _check_reach(info, wanted)
        if options.epochs or options.target_accuracy or options.shuffle_buffer is not None:
            raise InputError(
                f"{name} brings its own data, so it has no epochs to set. Use --steps."
            )
        if info.has_optimizer and (options.optimizer or options.lr):
            raise InputError(
                f"{name} brings its own optimizer, so --optimizer and --lr cannot apply."
            )

    def takes(self, option: str) -> bool:
        # A layout stays in its case, which is then refused.
        return option == "layout" or (option != "layers" and option in self._parameters)

    def has_real_data(self, options: Options) -> bool:
        return self.has_loader

    def refusal(self, case: Case, of_framework: str | None) -> str | None:
        if self.framework != case.framework:
            return f"{case.model} is a {self.framework} model"
        if of_framework:
            return of_framework
        if case.layout:
            return "a native model keeps its own layout"
        if case.tensor_parallel > 1 or case.recompute != "off" or case.precision == "fp8":
            return (
                "--tensor-parallel, --recompute and fp8 need a model in trainmark's layers. "
                "A native model can do them in its own code"
            )
        asked = "--accumulate" if case.accumulate > 1 else "fsdp" if case.shards > 1 else None
        if asked and not FRAMEWORKS[case.framework].scales_native_models:
            return f"in {case.framework}, {asked} needs a model in trainmark's layers"
        if asked and self._has_step:
            return f"{asked} must make the step itself. Return a 'loss' in place of the 'step'"
        if case.servers and self.has_optimizer:
            return "parameter servers cannot run a model's own optimizer or step"
        return None


class HfModel(Subject):
    takes_dataset = False

    def __init__(self, info: ModelInfo, options: Options) -> None:
        super().__init__(info.recipe, info.config)
        self.framework, self.fixed_workload, self._sizes = info.framework, info.workload, info.takes
        name, self.idle_parameters = info.recipe.name, info.idle_parameters
        if options.data != SYNTHETIC:
            raise InputError(
                f"{name} trains on synthetic batches only, so it takes no --data. For real data, "
                "use a built-in model, or build this one in a function: FILE.py:FUNCTION."
            )
        if options.epochs or options.target_accuracy or options.shuffle_buffer is not None:
            raise InputError(
                f"{name} repeats one synthetic batch, so it has no epochs. Use --steps."
            )
        if options.classes and "classes" not in info.takes:
            raise InputError(f"{name} has the vocabulary of its config, so it takes no --classes.")
        if options.revision:
            raise InputError(
                f"--revision runs your own code at another commit, and {name} has none."
            )

    def takes(self, option: str) -> bool:
        return option in self._sizes or (option == "layout" and "image_size" in self._sizes)

    def has_real_data(self, options: Options) -> bool:
        return False

    def refusal(self, case: Case, of_framework: str | None) -> str | None:
        if self.framework != case.framework:
            return f"hf: models run only in {self.framework}"
        if case.tensor_parallel > 1 or case.precision == "fp8":
            return "--tensor-parallel and fp8 need a model in trainmark's layers, such as llama-1b"
        return of_framework or ("an hf: model keeps its own layout" if case.layout else None)


def find_subjects(
    options: Options,
    link: Link | None = None,
    checkouts: Mapping[str, Checkout | None] | None = None,
) -> list[Subject]:
    """An own model is one for each combination of `--set`."""
    return [
        find_subject(name, options, link, assignments, (checkouts or {}).get(name))
        for name in options.models
        for assignments in ([{}] if name in MODELS else options.set.combinations())
    ]


def find_subject(
    name: str,
    options: Options,
    link: Link | None = None,
    assignments: Assignments | None = None,
    checkout: Checkout | None = None,
) -> Subject:
    if name in MODELS:
        return BuiltInModel(name)
    info = _describe(name, options, link, assignments, checkout)
    if info.recipe.kind == "hf":
        return HfModel(info, options)
    subject: Subject = {"layers": OwnLayers, "native": NativeModel}[info.recipe.kind](info, options)
    subject.assignments, subject.code, subject.checkout = assignments, info.code, checkout
    subject.source = _source(name)
    return subject


def check_sizes_apply(subjects: Sequence[Subject], options: Options) -> None:
    """In a sweep, each size goes to the models that have it; one that none has is a mistake."""
    for name, inputs in (("image_size", "images"), ("seq_len", "words")):
        if getattr(options, name) and not any(subject.takes(name) for subject in subjects):
            raise InputError(f"{OPTIONS[name].flag} needs a model that takes {inputs}.")
    if options.layers and not any(subject.takes("layers") for subject in subjects):
        raise InputError(
            "--layers needs a transformer that is built in, in trainmark's layers, or an hf: "
            "model. Give your own function its depth with --set."
        )
    if options.set and not any(subject.assignments for subject in subjects):
        raise InputError(
            "--set gives parameters to your own function, so it needs FILE:FUNCTION, "
            "or a command with {NAME} in it."
        )


def _source(name: str) -> str | None:
    return name.parcel if isinstance(name, SentFunction) else read_source(name)


def _describe(
    name: str,
    options: Options,
    link: Link | None,
    assignments: Assignments | None,
    checkout: Checkout | None,
) -> ModelInfo:
    """Its framework is not known yet, so each interpreter that might have it is tried."""
    order = Describe(
        model=str(name),
        batch_size=min(options.batch_size, default=None),
        classes=options.classes,
        image_size=options.image_size,
        seq_len=options.seq_len,
        data=None if options.data == SYNTHETIC else options.data,
        source=local_config(name) if may_be_hf(name) else None if checkout else _source(name),
        set=assignments,
        layers=options.layers,
    )
    defaults = {k: v for each in FRAMEWORKS for k, v in default_variables(each).items()}
    variables, folder = (checkout.variables, checkout.folder) if checkout else ({}, None)
    named = [options.python.get(each, sys.executable) for each in options.framework]
    reasons = []
    for python in dict.fromkeys(named or [*options.python.values(), sys.executable]):
        program = Program(python, variables, defaults, folder)
        try:
            with open_session(program, options.timeout, link) as session:
                return session.ask(order, ModelInfo)
        except CaseError as error:
            reasons.append(error.reason)
    # A missing import is the least telling: it may only be the wrong interpreter's.
    reason = min(reasons, key=lambda reason: bool(_MISSING_IMPORT.search(reason))).rstrip()
    if checkout:
        reason = f"at --revision {options.revision}, {checkout.as_in_tree(reason)}"
    raise InputError(reason)


def _check_reach(info: ModelInfo, wanted: Mapping[str, object], through: str | None = None) -> None:
    for name, given in wanted.items():
        if given and name not in info.takes:
            raise InputError(
                f"{OPTIONS[name].flag} cannot reach {info.recipe.name}: "
                f"give it a parameter '{through or name}'."
            )
