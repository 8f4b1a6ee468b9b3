"""TensorFlow inside a user's script."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import func_graph

from trainmark.backends.hooks import Training
from trainmark.backends.view import View


class TensorFlowView(View):
    name = "tensorflow"
    packages = ("tensorflow",)
    compilers = ("tensorflow:function",)
    checkpoint_writers = (
        "tensorflow:train.Checkpoint.save",
        "tensorflow:train.CheckpointManager.save",
        "tensorflow:saved_model.save",
        "keras:Model.save",
        "keras:Model.save_weights",
    )

    def __init__(self) -> None:
        self._graphs = 0
        trace = func_graph.func_graph_from_py_func

        def counting(*arguments: Any, **keywords: Any) -> Any:
            self._graphs += 1
            return trace(*arguments, **keywords)

        func_graph.func_graph_from_py_func = counting

    def has_started(self) -> bool:
        return bool(getattr(context.context_safe(), "_initialized", False))

    def is_tracing(self) -> bool:
        return context.context_safe() is not None and not tf.executing_eagerly()

    def wait(self, result: object) -> None:
        for device in _local_gpus():
            with tf.device(device):
                tf.raw_ops.SyncDevice()
        context.async_wait()

    def describe(self) -> Training:
        cards = tf.config.list_physical_devices("GPU")
        visible = tf.config.get_visible_devices("GPU")
        # It opens every card that it can see, but without a strategy it computes on one.
        used = [card for card, name in zip(visible, _local_gpus(), strict=False) if _peak(name)]
        rank, ranks = _place_in_cluster()
        return Training(
            framework="tensorflow",
            versions={"tensorflow": tf.__version__},
            gpus=tuple(
                tf.config.experimental.get_device_details(card).get("device_name", card.name)
                for card in cards
            ),
            device_ids=tuple(map(cards.index, used)),
            rank=rank,
            ranks=ranks,
        )

    def compilations(self) -> int:
        return self._graphs

    def stages(self, compiled: Any, counted: Callable[[Any], Any]) -> dict[str, object]:
        if not isinstance(compiled, tf.types.experimental.PolymorphicFunction):
            return {}

        def get_concrete_function(*arguments: Any, **keywords: Any) -> Any:
            return counted(compiled.get_concrete_function(*arguments, **keywords))

        return {"get_concrete_function": get_concrete_function}

    def peak_gpu_bytes(self) -> int | None:
        return max(map(_peak, _local_gpus()), default=None)

    def reset_peak_gpu_bytes(self) -> None:
        for device in _local_gpus():
            tf.config.experimental.reset_memory_stats(device)


def _local_gpus() -> list[str]:
    return [f"GPU:{index}" for index in range(len(tf.config.get_visible_devices("GPU")))]


def _peak(device: str) -> int:
    return int(tf.config.experimental.get_memory_info(device)["peak"])


def _place_in_cluster() -> tuple[int, int]:
    if context.context()._collective_ops_server_def is None:
        return 0, 1
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    jobs = resolver.cluster_spec().as_dict()
    chiefs, workers = len(jobs.get("chief", ())), len(jobs.get("worker", ()))
    rank = (resolver.task_id or 0) + (chiefs if resolver.task_type == "worker" else 0)
    return rank, max(1, chiefs + workers)


VIEW = TensorFlowView()
