"""Automatic differentiation for scalars and tensors, with a compiler to native code."""

from pocketautograd import nn, optim, scalar
from pocketautograd.anomaly import AnomalyError, detect_anomaly
from pocketautograd.compiler.jit import jit
from pocketautograd.compiler.program import Program
from pocketautograd.compiler.runtime.executable import is_compiling
from pocketautograd.compiler.runtime.team import threads
from pocketautograd.control import check, loop, when
from pocketautograd.custom import Function, checkpoint
from pocketautograd.drawing import draw_graph
from pocketautograd.flow import cond, scan
from pocketautograd.functions import (
    arange,
    concatenate,
    full,
    grad,
    maximum,
    minimum,
    ones,
    ones_like,
    stack,
    where,
    zeros,
    zeros_like,
)
from pocketautograd.gradient_check import GradcheckError, gradcheck, gradgradcheck
from pocketautograd.modes import enable_grad, is_grad_enabled, is_tracing, no_grad, set_grad_enabled
from pocketautograd.printing import format_graph, print_graph
from pocketautograd.random import Generator
from pocketautograd.seeding import manual_seed, rand, randn
from pocketautograd.tensor import Setting, Tensor, as_tensor
from pocketautograd.tree import Stateful
from pocketautograd.value import Value

__all__ = [
    "AnomalyError",
    "Function",
    "Generator",
    "GradcheckError",
    "Program",
    "Setting",
    "Stateful",
    "Tensor",
    "Value",
    "arange",
    "as_tensor",
    "check",
    "checkpoint",
    "concatenate",
    "cond",
    "detect_anomaly",
    "draw_graph",
    "enable_grad",
    "format_graph",
    "full",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "is_compiling",
    "is_grad_enabled",
    "is_tracing",
    "jit",
    "loop",
    "manual_seed",
    "maximum",
    "minimum",
    "nn",
    "no_grad",
    "ones",
    "ones_like",
    "optim",
    "print_graph",
    "rand",
    "randn",
    "scalar",
    "scan",
    "set_grad_enabled",
    "stack",
    "threads",
    "when",
    "where",
    "zeros",
    "zeros_like",
]
