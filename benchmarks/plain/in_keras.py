"""Keras 3 with its defaults, on the backend that is named."""

import os
import sys
from importlib import import_module

from turn_taking import looped, serve
from workloads import WORKLOADS

os.environ["KERAS_BACKEND"] = sys.argv[3]
model, optimizer, cross_entropy = import_module("keras_models").make(sys.argv[2])
model.compile(optimizer, cross_entropy)
batch = WORKLOADS[sys.argv[2]].batch()

serve(looped(lambda: model.train_on_batch(*batch)))
