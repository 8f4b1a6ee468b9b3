"""The built-in models, by name."""

from trainmark.models.alexnet import ALEXNET_CIFAR
from trainmark.models.fcn5 import FCN5
from trainmark.models.lenet import LENET
from trainmark.models.resnet import CIFAR_RESNETS

MODELS = {model.name: model for model in (FCN5, LENET, ALEXNET_CIFAR, *CIFAR_RESNETS)}
