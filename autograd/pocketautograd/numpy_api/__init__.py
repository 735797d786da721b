"""NumPy's functions on tensors. Each is composed of the primitives, so it has gradients and compiles."""

from pocketautograd.numpy_api import angles, arithmetic, ordering, products, reductions, selection, shaping
from pocketautograd.numpy_api.dispatch import FUNCTIONS, call, name_of

__all__ = [
    "FUNCTIONS",
    "angles",
    "arithmetic",
    "call",
    "name_of",
    "ordering",
    "products",
    "reductions",
    "selection",
    "shaping",
]
