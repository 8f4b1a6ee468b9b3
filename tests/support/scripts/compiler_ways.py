"""Makes five steps of a function that TensorFlow, PyTorch or Paddle compiles."""

import sys


def tf_decorated():
    import tensorflow as tf

    weight = tf.Variable(0.0)

    @tf.function
    def train_step(x):
        weight.assign_add(x)

    for _ in range(5):
        train_step(tf.ones(()))
    assert (float(weight), train_step.experimental_get_tracing_count()) == (5, 1)


def tf_wrapped_later():
    import tensorflow as tf

    class Learner(tf.Module):
        weight = tf.Variable(0.0)

        def train_step(self, x):
            if x > 0:
                self.weight.assign_add(x)

    step = tf.function(jit_compile=True)(Learner().train_step).get_concrete_function(tf.ones(()))
    for _ in range(5):
        step(tf.ones(()))
    assert float(Learner.weight) == 5


def tf_method():
    import tensorflow as tf

    class Learner(tf.Module):
        weight = tf.Variable(0.0)

        @tf.function
        def train_step(self, x):
            self.weight.assign_add(x)

    learner = Learner()
    for _ in range(5):
        learner.train_step(tf.ones(()))
    assert float(Learner.weight) == 5


def torch_decorated():
    import torch

    @torch.compile(backend="eager", fullgraph=True)
    def train_step(weight):
        return weight + 1

    weight = torch.compile(lambda x: x * 2, backend="eager")(torch.zeros(()))
    for _ in range(5):
        weight = train_step(weight)
    assert weight == 5


def torch_wrapped_later():
    import functools

    import torch

    def train_step(weight, by):
        return weight + by

    step = torch.compile(functools.partial(train_step, by=1), backend="eager", fullgraph=True)
    weight = torch.zeros(())
    for _ in range(5):
        weight = step(weight)
    assert weight == 5


def paddle_wrapped_later():
    import paddle

    def train_step(weight):
        return weight + 1

    step, weight = paddle.jit.to_static(train_step, full_graph=True), paddle.zeros([1])
    for _ in range(5):
        weight = step(weight)
    assert weight.item() == 5


globals()[sys.argv[1]]()
