"""The product that measures a device's peak rate."""

from unittest import mock

import numpy as np

from .trainers import runtimes


def square_of(matrix):
    import tensorflow as tf

    with mock.patch.object(tf, "matmul", wraps=tf.matmul) as product:
        corner = runtimes()[2].squarer(matrix, "float32", 1)(1)
    return corner, product.call_args.args[0] is product.call_args.args[1]


def test_the_peak_multiplies_by_the_transpose_without_a_copy(inside):
    assert inside(square_of, np.array([[1, 2], [3, 4]], np.float32)) == (1 * 1 + 2 * 2, True)
