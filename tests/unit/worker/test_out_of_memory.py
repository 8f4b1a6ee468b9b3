"""Which errors and last words mean that memory ran out."""

import signal

import pytest

from trainmark.launch.blame import RankState, for_death
from trainmark.launch.messages import Exited
from trainmark.worker.failures import as_failure

EXHAUSTED = [
    "CUDA out of memory. Tried to allocate 2.00 GiB",
    "HIP out of memory. Tried to allocate 2.00 GiB",
    "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported",
    "CUDA driver error: out of memory",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "CUDA error: HIPBLAS_STATUS_ALLOC_FAILED when calling `hipblasCreate(handle)`",
    "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED",
    "cuFFT error: CUFFT_ALLOC_FAILED",
    "miopenStatusAllocFailed",
    "Triton Error [CUDA]: out of memory",
    "ncclUnhandledCudaError: Call to CUDA function failed.\nCuda failure 2 'out of memory'",
    "DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes",
    "Caught OutOfMemoryError in replica 0.\ntorch.OutOfMemoryError: full",
    "Failed copying input tensor in order to run _EagerConst: Dst tensor is not initialized.",
    "OOM when allocating tensor with shape[8,8] and type float",
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 17179869184 bytes.",
    "Out of memory error on GPU 0. Cannot allocate 1.5GB memory on GPU 0",
    "terminate called after throwing an instance of 'std::bad_alloc'",
    "LLVM ERROR: out of memory",
    "[Errno 12] Cannot allocate memory",
]
MENTIONS = [
    "CUDA error: an illegal memory access was encountered",
    "out of resource: shared memory, Required: 131072, Hardware limit: 101376",
    "No valid triton configs. OutOfMemoryError: out of resource: triton_mm Required: 131072",
    "unsupported memory format option Preserve",
    "libgomp.so.1: cannot allocate memory in static TLS block",
    "RESOURCE_EXHAUSTED: Received message larger than max (5000000 vs. 4194304)",
    "RESOURCE_EXHAUSTED: Out of disk quota",
    "the batch is ragged. Pad it, which also avoids CUDA out of memory errors",
    "Allocator ran out of memory trying to allocate 2GiB. This is not a failure",
    "the index is out of memory bank 3",
]
CASES = [(text, "oom") for text in EXHAUSTED] + [(text, "failed") for text in MENTIONS]


def status_of(error):
    return as_failure(error, None, runs_own_code=True).status


@pytest.mark.parametrize(("text", "status"), CASES)
def test_an_error_or_an_abort_is_oom_by_its_spelling_and_not_by_a_mention(text, status):
    assert status_of(RuntimeError(text)) == status
    dead = RankState("rank 0", None, text.splitlines(), Exited(0, -signal.SIGABRT))
    assert for_death([dead], "warm-up").status == status


def test_oom_is_found_through_causes_contexts_and_groups():
    def wrapped(**links):
        outer = ValueError("the step failed")
        for name, value in links.items():
            setattr(outer, f"__{name}__", value)
        return outer

    assert status_of(wrapped(cause=wrapped(context=MemoryError()))) == "oom"
    assert status_of(ExceptionGroup("replicas", [KeyError(), MemoryError()])) == "oom"
    assert status_of(wrapped(context=MemoryError(), suppress_context=True)) == "failed"
    circle = wrapped()
    circle.__cause__ = wrapped(cause=circle)
    assert status_of(circle) == "failed"
