"""The user's code on several hosts."""

from trainmark.measuring.ranks import code_warnings
from trainmark.schema.record import Code, Memory
from trainmark.worker.protocol import Finished

MEMORY = Memory(peak_resident_bytes=1, peak_device_bytes=None)


def rank(**files):
    return Finished(MEMORY, code=Code(fingerprint="", files=files))


def test_a_stale_copy_is_named_and_a_module_that_one_rank_alone_imports_is_not():
    assert code_warnings([rank(model="1", logs="1"), rank(model="1")]) == []
    assert code_warnings([rank(model="1", blocks="1"), rank(model="1", blocks="2")]) == [
        "the ranks ran different versions of blocks"
    ]
