import numpy as np

from trainmark.models.weights import LazyWeights
from trainmark.worker.digests import DigestedWeights


def test_each_tensor_is_fetched_once_whether_or_not_its_reader_wanted_it():
    fetched = []

    def fetch(name):
        fetched.append(name)
        return np.frombuffer(b"123456789", np.uint8)

    weights = DigestedWeights(LazyWeights(["read", "unread"], fetch))
    assert weights["read"].tobytes() == b"123456789"
    digests = weights.digests(["read", "unread"])
    assert fetched == ["read", "unread"]
    # CRC-32's published check value.
    assert [each.checksum for each in digests.values()] == [0xCBF43926] * 2


def test_samples_are_spread_evenly_whatever_the_order_in_memory():
    values = np.arange(32.0).reshape(4, 8)
    digests = DigestedWeights({"c": values, "f": np.asfortranarray(values)}).digests("cf")
    assert digests["c"] == digests["f"]
    assert digests["c"].samples == (0, 4, 8, 12, 16, 20, 24, 28)
