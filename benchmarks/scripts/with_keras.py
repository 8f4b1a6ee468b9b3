import keras
import numpy as np
from keras import layers
from step_log import BATCH, OPTIONS, ROWS, StepLog

hidden = [layers.Dense(640, "relu") for _ in range(0 if OPTIONS.empty else 4)]
model = keras.Sequential([keras.Input((64,)), *hidden, layers.Dense(10)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
random, log = np.random.default_rng(0), StepLog()
x, y = random.normal(size=(ROWS, 64)).astype("float32"), random.integers(10, size=ROWS)
logging = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda index, logs: log.add(min(BATCH, ROWS - index * BATCH))
)
model.fit(x, y, BATCH, epochs=10_000, verbose=0, callbacks=[logging])
