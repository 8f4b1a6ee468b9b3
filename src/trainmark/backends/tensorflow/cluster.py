"""The processes of `ParameterServerStrategy`. Rank 0 is a worker and the coordinator too."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from trainmark.schema.case import Device
from trainmark.schema.rank_context import RankContext


class Cluster:
    def __init__(self, context: RankContext, device: Device, threads: int) -> None:
        self._context = context
        self._hooks: dict[str, Callable[..., Any]] = {}
        self._visit = threading.Barrier(2)
        self.offer("meet", lambda: np.int64(self._visit.wait()))
        jobs = {
            "chief": [context.spare],
            "worker": list(context.trainers),
            "ps": list(context.servers),
        }
        spec = tf.train.ClusterSpec(jobs)
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=threads,
            inter_op_parallelism_threads=tf.config.threading.get_inter_op_parallelism_threads(),
            device_count={"GPU": int(device == "gpu")},
        )
        if device == "gpu":
            config.gpu_options.visible_device_list = str(context.device_ids[0])
            config.gpu_options.allow_growth = True
        job, first = ("ps", len(context.trainers)) if context.is_server else ("worker", 0)
        self._server = tf.distribute.Server(spec, job, context.rank - first, "grpc", config)
        self.strategy: Any = None
        if context.rank == 0:
            resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
                spec,
                task_type="chief",
                task_id=0,
                num_accelerators={"GPU": int(device == "gpu")},
                rpc_layer="grpc",
            )
            self.strategy = tf.distribute.ParameterServerStrategy(resolver)
            self.coordinator = tf.distribute.coordinator.ClusterCoordinator(self.strategy)
            self._visit_others = tf.function(self._traced_visits, autograph=False)

    def offer(self, name: str, hook: Callable[..., Any]) -> None:
        """Let the coordinator's graphs `call` this, in whichever process they run.

        `tf.numpy_function` would name it by a counter, which differs from process to process.
        """
        self._hooks[name] = script_ops._py_funcs._funcs[f"trainmark_{name}"] = hook

    def barrier(self) -> None:
        # The first visit finds that all have come, and the second lets them go.
        for _ in range(2):
            if self._context.rank:
                self._visit.wait()
            elif self._context.trainers[1:]:
                self._visit_others().numpy()

    def _traced_visits(self) -> Any:
        answers = []
        for worker in range(1, len(self._context.trainers)):
            with tf.device(f"/job:worker/task:{worker}"):
                answers += call("meet", [], [tf.int64])
        return tf.add_n(answers)


def call(name: str, inputs: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    with tf.device("/device:CPU:0"):
        return list(tf.raw_ops.PyFunc(input=inputs, token=f"trainmark_{name}", Tout=dtypes))
