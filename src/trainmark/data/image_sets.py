"""Any image data set as encoded images, whatever its format."""

import io
from pathlib import Path

from trainmark.data import arrays
from trainmark.data.dataset import SPLITS, Dataset, Split
from trainmark.data.decoding import Encoded, ImageSet
from trainmark.data.formats import image_files, tfrecords
from trainmark.errors import InputError


class _ArrayImages:
    def __init__(self, name: str, samples: arrays.Samples) -> None:
        self._name, self._samples = name, samples

    def __len__(self) -> int:
        return len(self._samples.labels)

    def __getitem__(self, index: int) -> Encoded:
        from PIL import Image

        pixels, content = self._samples.images[index], io.BytesIO()
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image.save(content, "PNG", compress_level=1)
        label = int(self._samples.labels[index])
        return Encoded(f"{self._name}, image {index + 1},", content.getvalue(), label)


def open_images(dataset: Dataset) -> dict[Split, ImageSet]:
    assert dataset.path
    path = Path(dataset.path)
    found: dict[Split, ImageSet]
    if dataset.format in arrays.FORMATS:
        loaded = arrays.load_arrays(dataset)
        found = {split: _ArrayImages(dataset.path, loaded[split]) for split in SPLITS}
    elif dataset.listing:
        found = {
            split: image_files.ImageFiles(
                (entry.file, entry.label) for entry in dataset.listing if entry.split == split
            )
            for split in SPLITS
        }
    elif dataset.format == "tfrecord":
        found = {**tfrecords.open_splits(path)}
    elif dataset.format == "image-list":
        found = {**image_files.open_list(path)}
    else:
        found = {**image_files.open_class_folders(path)}
    if any(len(found[split]) != dataset.count(split) for split in SPLITS) and dataset.parts:
        raise InputError(f"{path} changed after it was checked.")
    return found
