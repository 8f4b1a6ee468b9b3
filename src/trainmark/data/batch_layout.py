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


def layout_of(batch: Any) -> Layout:
    found: list[Part] = []
    _walk(batch, (), (), found)
    return tuple(found)


def looks_like_image(shape: Shape) -> bool:
    """One image, with its channels first or last."""
    return len(shape) == 3 and (shape[0] in (1, 3) or shape[2] == 3)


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
    if type(value) in (list, tuple):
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
    if is_whole_batch and len(items) < _FEWEST_LISTED_SEQUENCES:
        if type(items) is tuple or (isinstance(items[0], list | tuple) and len(items) < 3):
            return False
        if is_array(items[0]) and not _are_images_or_sequences(items):
            return False
    return len(set(map(_form, items))) == 1


def _are_images_or_sequences(items: Sequence[Any]) -> bool:
    shapes = [shape_of(item) if is_array(item) else () for item in items]
    if all(map(looks_like_image, shapes)):
        return len(items) != 2 or shapes[0] != shapes[1]
    return len(items) > 2 and len(shapes[0]) > 1 and len({shape[:1] for shape in shapes}) > 1


def _form(item: Any) -> object:
    if is_array(item):
        return len(shape_of(item)), getattr(item, "dtype", None)
    if is_column(item):
        return "column"
    return type(item), tuple(item) if isinstance(item, Mapping) else None
