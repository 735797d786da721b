"""Automatic differentiation for scalars and tensors, with a compiler to native code."""

from pocketautograd import nn, optim, scalar
from pocketautograd.compiler.jit import jit
from pocketautograd.control import check, loop, when
from pocketautograd.functions import arange, concatenate, full, grad, maximum, minimum, ones, stack, where, zeros
from pocketautograd.modes import is_grad_enabled, is_tracing, no_grad, set_grad_enabled
from pocketautograd.random import Generator
from pocketautograd.tensor import Setting, Tensor, as_tensor
from pocketautograd.value import Value

__all__ = [
    "Generator",
    "Setting",
    "Tensor",
    "Value",
    "arange",
    "as_tensor",
    "check",
    "concatenate",
    "full",
    "grad",
    "is_grad_enabled",
    "is_tracing",
    "jit",
    "loop",
    "maximum",
    "minimum",
    "nn",
    "no_grad",
    "ones",
    "optim",
    "scalar",
    "set_grad_enabled",
    "stack",
    "when",
    "where",
    "zeros",
]
