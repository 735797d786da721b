"""Layers and losses for building neural networks out of tensors."""

from pocketautograd.nn.layers import (
    ACTIVATIONS,
    MLP,
    Embedding,
    LayerNorm,
    LeakyReLU,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    Tanh,
)
from pocketautograd.nn.losses import binary_cross_entropy_with_logits, cross_entropy, hinge, huber, mse
from pocketautograd.nn.module import Module, Parameter

__all__ = [
    "ACTIVATIONS",
    "MLP",
    "Embedding",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "hinge",
    "huber",
    "mse",
]
