"""Trains on 20 samples in batches of 8, 8 and 4, for two epochs, in the way that is named."""

import sys

import keras
import numpy as np

X = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
Y = X.sum(axis=1, keepdims=True)
BATCHES = [(X[start : start + 8], Y[start : start + 8]) for start in (0, 8, 16)]


def model(kind=keras.Sequential, accumulate=None, **options):
    made = kind([keras.Input((3,)), keras.layers.Dense(1)])
    optimizer = keras.optimizers.SGD(0.01, gradient_accumulation_steps=accumulate)
    made.compile(optimizer, "mse", **options)
    return made


def fit(made, data=None, **options):
    given = (X, Y, 8) if data is None else (data,)
    made.fit(*given, **{"epochs": 2, "verbose": 0, "shuffle": False, **options})


def arrays():
    fit(model())


def tf_data():
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices((X, Y))
    # The filter hides the length.
    fit(model(), rows.filter(lambda x, y: True).batch(8).prefetch(2))


def generator():
    fit(model(), (batch for batch in BATCHES * 5), steps_per_epoch=3)


def py_dataset():
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return BATCHES[index]

    fit(model(), Batches(workers=2, max_queue_size=5))


def eagerly():
    fit(model(run_eagerly=True))


def compiled():
    fit(model(jit_compile=True))


def two_per_execution():
    fit(model(steps_per_execution=2))


def eagerly_two_per_execution():
    fit(model(steps_per_execution=2, run_eagerly=True))


def accumulating():
    fit(model(accumulate=2))


def validating_and_saving():
    class Predicting(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.predict(X, verbose=0)

    callbacks = [keras.callbacks.ModelCheckpoint("model.keras"), Predicting()]
    fit(model(), validation_data=(X[:7], Y[:7]), callbacks=callbacks)


def labelled_by_a_teacher():
    teacher = model()
    batches = ((x, teacher.predict(x, verbose=0)) for x, _ in BATCHES * 5)
    fit(model(), batches, steps_per_epoch=3)


def own_train_step():
    class Untracked(keras.Sequential):
        def train_step(self, *arguments):
            # Keras's own count of the samples stays at 0.
            self._loss_tracker.update_state = lambda *_, **__: None
            return super().train_step(*arguments)

    fit(model(Untracked))


def on_batch():
    made = model()
    for batch in BATCHES * 2:
        made.train_on_batch(*batch)


def mirrored():
    import tensorflow as tf

    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        fit(model())


def graphs():
    """Of 20 nodes, which have one target between them."""
    nodes = keras.Input((3,))
    total = keras.ops.sum(keras.layers.Dense(1)(nodes), axis=0, keepdims=True)
    made = keras.Model(nodes, total)
    made.compile("sgd", "mse")
    made.train_on_batch(X, Y[:1])


def two_models():
    first, second = model(), model()
    for made in (first, second, first):
        made.train_on_batch(*BATCHES[0])


def tape():
    import tensorflow as tf

    made, optimizer = model(), keras.optimizers.Adam()
    for x, y in BATCHES * 2:
        with tf.GradientTape() as recording:
            loss = tf.reduce_mean((made(x) - y) ** 2)
        gradients = recording.gradient(loss, made.trainable_weights)
        optimizer.apply_gradients(zip(gradients, made.trainable_weights, strict=True))


if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)

globals()[sys.argv[1]]()
