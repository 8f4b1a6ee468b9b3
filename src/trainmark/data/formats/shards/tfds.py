"""What TensorFlow Datasets declares about its shards, in the files beside them."""

from pathlib import Path
from typing import Any

from trainmark.data.files import text_lines
from trainmark.data.formats.stated import read_json


def wrote(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("dataset_info.json", "features.json"))


def declared_classes(folder: Path) -> dict[str, int]:
    """By feature. Each release of TFDS nests them differently."""
    return dict(_classes(read_json(folder / "features.json"), ""))


def class_names(folder: Path, feature: str) -> list[str]:
    file = folder / f"{feature.replace('/', '-')}.labels.txt"
    return [line for line in text_lines(file) if line] if file.is_file() else []


def _classes(node: dict[str, Any], feature: str) -> list[tuple[str, int]]:
    found = []
    for key, value in node.items():
        if key in ("numClasses", "num_classes") and str(value).isdecimal():
            found.append((feature, int(value)))
        elif isinstance(value, dict):
            is_wrapper = key in ("content", "featuresDict", "features", "classLabel")
            found += _classes(value, feature if is_wrapper else f"{feature}/{key}".lstrip("/"))
    return found
