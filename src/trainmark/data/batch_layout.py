"""The sizes of everything in a user's batch: all that is kept of it while steps are timed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from trainmark.data.batches import Owners, Shape, is_array, is_column, is_object, parts_of, shape_of

# The indices, keys and attributes that lead to a value.
Path = tuple[Any, ...]


class Part(NamedTuple):
    path: Path
    shape: Shape
    # A "column" is a list of strings or numbers, and a "list" one of arrays or records that are
    # alike. A "pack" is packed sequences or batched graphs, which say how many they are.
    kind: Literal["array", "column", "list", "pack"] = "array"

    def is_within(self, other: "Part") -> bool:
        return self.path[: len(other.path)] == other.path and self.path != other.path

    @property
    def name(self) -> str:
        keys = (key for key in self.path if not str(key).startswith("_"))
        return "batch" + "".join(f"[{key!r}]" for key in keys)


Layout = tuple[Part, ...]

# Fewer arrays that are alike, and make up the whole batch, are inputs, masks and labels.
_FEWEST_LISTED_SEQUENCES = 5
# A vector of so many values is likelier a waveform than a value for each sample.
_SHORTEST_WAVEFORM = 1025
_flat_layouts: dict[object, Layout] = {}


def layout_of(batch: Any) -> Layout:
    """This runs in each step, so the commonest batches are known again by their shapes alone."""
    kind = type(batch)
    arrays = batch.values() if kind is dict else batch if kind in (tuple, list) else [batch]
    if not all(map(is_array, arrays)):
        return _walked(batch)
    names = tuple(batch) if kind is dict else None
    key = (kind, names, *[(shape_of(each), getattr(each, "dtype", None)) for each in arrays])
    if key not in _flat_layouts:
        _flat_layouts[key] = _walked(batch)
    return _flat_layouts[key]


def _walked(batch: Any) -> Layout:
    found: list[Part] = []
    _walk(batch, (), (), found)
    return tuple(found)


def are_images(shape: Shape, count: int) -> bool:
    """Whether so many arrays of that shape are single images, and not the parts of a batch."""
    return len(shape) == 3 and (shape[0] == 3 or (count > 2 and (shape[0] == 1 or shape[2] == 3)))


def is_waveform(shape: Shape) -> bool:
    return len(shape) == 1 and (shape[0] or 0) >= _SHORTEST_WAVEFORM


def _walk(value: Any, path: Path, owners: Owners, found: list[Part]) -> None:
    if is_array(value):
        found.append(Part(path, shape_of(value)))
        return
    parts = parts_of(value, owners)
    if not parts:
        # A tuple of numbers is a size or a setting.
        if is_column(value) and value and (type(value) is list or isinstance(value[0], str)):
            found.append(Part(path, (len(value),), "column"))
        return
    if isinstance(value, list) or type(value) is tuple:
        if _may_list_samples(value, is_whole_batch=not path):
            found.append(Part(path, (len(value),), "list"))
    elif count := _packed_count(value, parts):
        found.append(Part(path, (count,), "pack"))
    owners = (*owners, value) if is_object(value) else owners
    for key, part in parts.items():
        _walk(part, (*path, key), owners, found)


def _packed_count(value: Any, parts: Mapping[Any, Any]) -> int:
    if "batch_sizes" in parts and "sorted_indices" in parts:
        # A PackedSequence keeps these on the host.
        return int(parts["batch_sizes"][0])
    if "edge_index" in parts and is_array(parts.get("ptr")):
        return len(parts["ptr"]) - 1
    if "senders" in parts and is_array(parts.get("n_node")):
        return len(parts["n_node"])
    count = getattr(value, "num_graphs", 0) if is_object(value) else 0
    return count if isinstance(count, int) else 0


def _may_list_samples(items: Sequence[Any], is_whole_batch: bool) -> bool:
    if _form(items[0]) != _form(items[-1]) or len(set(map(_form, items))) > 1:
        return False
    if not is_whole_batch or len(items) >= _FEWEST_LISTED_SEQUENCES:
        return True
    if not is_array(items[0]):
        return len(items) > 2 or _are_records(items)
    if type(items) is tuple and len(items) <= 2:
        return False
    shapes = list(map(shape_of, items))
    if len(set(shapes)) == 1 and "float" in str(getattr(items[0], "dtype", "")).lower():
        # Inputs, masks and labels of one shape are integers, unless they are only two or three.
        is_many = len(items) > (3 if type(items) is tuple else 2)
        if is_many or is_waveform(shapes[0]):
            return True
    if all(are_images(shape, len(items)) for shape in shapes):
        return True
    are_sequences = len(shapes[0]) > 1 and len({shape[0] for shape in shapes}) > 1
    return type(items) is list and len(items) > 2 and are_sequences


def _are_records(items: Sequence[Any]) -> bool:
    """Otherwise two tuples or lists are inputs and targets."""
    if isinstance(items[0], Mapping):
        return True
    first, last = (list(map(_form, parts_of(each).values())) for each in (items[0], items[-1]))
    return first == last and (len(set(first)) > 1 or is_object(items[0]))


def _form(item: Any) -> object:
    if is_array(item):
        return len(shape_of(item)), getattr(item, "dtype", None)
    if is_column(item):
        return "column"
    return type(item), tuple(item) if isinstance(item, Mapping) else None
