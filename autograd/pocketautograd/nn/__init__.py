"""Layers and losses for building neural networks out of tensors."""

from pocketautograd.nn.images import AvgPool2d, Conv2d, MaxPool2d
from pocketautograd.nn.layers import (
    ACTIVATIONS,
    MLP,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    LeakyReLU,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    Tanh,
)
from pocketautograd.nn.losses import binary_cross_entropy_with_logits, cross_entropy, hinge, huber, mse
from pocketautograd.nn.module import Module, Parameter, SparseParameter
from pocketautograd.nn.recurrent import GRU
from pocketautograd.sparse import one_hot

__all__ = [
    "ACTIVATIONS",
    "GRU",
    "MLP",
    "AvgPool2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "SparseParameter",
    "Tanh",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "hinge",
    "huber",
    "mse",
    "one_hot",
]
