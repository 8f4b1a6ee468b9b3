"""Which features of a set's records hold the image and the label, and where labels start."""

from collections.abc import Collection
from typing import NamedTuple

from trainmark.data.decoding import Encoded
from trainmark.data.formats.columns import Columns, Kind
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.label_rules import label_base
from trainmark.data.formats.shards import tfds
from trainmark.data.formats.shards.example import Features
from trainmark.errors import InputError

IMAGE, LABEL = "image/encoded", "image/class/label"
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF")
_RAW_HEADERS = {1: b"P5", 3: b"P6"}


class Keys(NamedTuple):
    image: str
    label: str


def choose_keys(found: Findings, features: Features) -> Keys:
    declared = tfds.declared_classes(found.files["train"][0].parent)
    columns = Columns(
        found,
        {
            key: "class" if key in declared and isinstance(value, int) else _kind(features, key)
            for key, value in features.items()
            if value is not None or "object" not in key
        },
    )
    keys = Keys(columns.choose("image", columns.free("image")), columns.choose("label"))
    if keys != (IMAGE, LABEL):
        columns.leave_out_others()
    return keys


def first_label(found: Findings, keys: Keys, seen: Collection[int], *, is_sample: bool) -> int:
    if found.stated.first_label is None:
        if keys == (IMAGE, LABEL):
            return min(1, min(seen, default=0))
        if tfds.wrote(found.files["train"][0].parent):
            return 0
    base = label_base(found.path, seen, found.stated, is_sample=is_sample)
    found.warnings += base.warnings
    return base.first


def encoded(name: str, features: Features, keys: Keys) -> Encoded:
    """With its label as it is stored."""
    content, label = features.get(keys.image), features.get(keys.label)
    if not isinstance(content, bytes) or keys.label not in features:
        raise InputError(f"{name} lacks '{keys.image}' or '{keys.label}'.")
    if not isinstance(label, int):
        raise InputError(f"{name} must have one whole number under '{keys.label}'.")
    if not content.startswith(_IMAGE_STARTS):
        content = _raw_header(features, content) + content
    return Encoded(name, content, label)


def _kind(features: Features, key: str) -> Kind:
    value = features[key]
    if isinstance(value, int):
        return "integer"
    if value is None:
        # So that a list of labels is named as such, and no other feature is taken for the label.
        return "number"
    is_image = value.startswith(_IMAGE_STARTS) or _raw_header(features, value)
    return "image" if is_image or key in (IMAGE, "image", "image_raw") else "other"


def _raw_header(features: Features, content: bytes) -> bytes:
    """What makes a PPM file of bare pixels, as TensorFlow's tutorials store them; or nothing."""
    height, width = (features.get(k, features.get(f"image/{k}")) for k in ("height", "width"))
    if not (isinstance(height, int) and isinstance(width, int) and height > 0 and width > 0):
        return b""
    channels, rest = divmod(len(content), height * width)
    if rest or channels not in _RAW_HEADERS:
        return b""
    return b"%s %d %d 255\n" % (_RAW_HEADERS[channels], width, height)
