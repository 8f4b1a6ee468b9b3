"""TFRecord shards, as TensorFlow itself writes and reads them."""

from pathlib import Path

import numpy as np

from support.datasets import (
    COLOURS,
    photo,
)


def write_with_tensorflow(folder):
    import tensorflow as tf

    Path(folder).mkdir()
    for name, count in (
        ("train-00000-of-00002", 12),
        ("train-00001-of-00002", 13),
        ("validation-00000-of-00001", 7),
    ):
        with tf.io.TFRecordWriter(f"{folder}/{name}") as writer:
            for number in range(count):
                record = tf.train.Example()
                features, pixels = record.features.feature, photo(list(COLOURS)[number % 3], number)
                features["image/encoded"].bytes_list.value.append(
                    tf.io.encode_jpeg(np.asarray(pixels)).numpy()
                )
                features["image/class/label"].int64_list.value.append(1 + number % 3)
                features["image/object/bbox/xmin"].float_list.value.extend([0.1, 0.2])
                features["image/object/bbox/label"].int64_list.SetInParent()
                writer.write(record.SerializeToString())


def read_with_tensorflow(pattern):
    import tensorflow as tf

    keys = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }
    for record in tf.data.TFRecordDataset(sorted(map(str, Path().glob(pattern)))):
        features = tf.io.parse_single_example(record, keys)
        content = features["image/encoded"]
        yield (
            int(features["image/class/label"]),
            content.numpy(),
            tf.io.decode_image(content).numpy(),
        )
