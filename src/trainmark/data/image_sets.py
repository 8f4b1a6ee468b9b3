"""Any image data set as encoded images, whatever its format."""

import io
from collections.abc import Mapping

from trainmark.data import arrays
from trainmark.data.dataset import SPLITS, Dataset, Split, changed_error
from trainmark.data.decoding import Encoded, ImageSet
from trainmark.data.formats.kinds import ArrayFormat, ImageFormat
from trainmark.data.formats.table import format_of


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


def open_images(dataset: Dataset) -> Mapping[Split, ImageSet]:
    data_format = format_of(dataset)
    if isinstance(data_format, ArrayFormat):
        loaded = arrays.load_arrays(dataset)
        return {split: _ArrayImages(str(dataset.path), loaded[split]) for split in SPLITS}
    assert isinstance(data_format, ImageFormat)
    splits = data_format.open(dataset)
    if any(len(splits[split]) != dataset.count(split) for split in SPLITS):
        raise changed_error(dataset)
    return splits
