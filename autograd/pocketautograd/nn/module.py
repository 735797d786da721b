"""`Module`: a function with tensors of its own."""

from typing import Any, Self

import numpy as np

from pocketautograd.tensor import Tensor
from pocketautograd.tree import Stateful, walk


class Parameter(Tensor):
    """A tensor to be learned. Unlike a plain tensor it stays among a module's parameters while it is frozen."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        super().__init__(data, requires_grad=requires_grad)


class SparseParameter(Parameter):
    """A table of which a step uses few rows. Optimisers leave a row with a gradient of zeros, and its state, alone."""


class Module(Stateful):
    """Subclass it, keep tensors and other modules in attributes (or in lists and dicts there), and write `forward`."""

    training: bool
    """For a `forward` that differs between `train()` and `eval()`, as Dropout's does."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.training = True  # here, so that a subclass need not call super().__init__()
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself rather than this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        output: Tensor = self.forward(*map(_tensor_if_array, args), **kwargs)
        return output

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """The `Parameter`s and the tensors that require a gradient, each once, with their dotted names."""
        return [(name, t) for name, t in self.state_dict().items() if t.requires_grad or isinstance(t, Parameter)]

    def parameters(self) -> list[Tensor]:
        """The tensors for an optimiser to change."""
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This module and all those inside it."""
        return [member for _, member in walk(self) if isinstance(member, Module)]

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def __repr__(self) -> str:
        inner = ", ".join(f"{name}={member!r}" for name, member in vars(self).items() if isinstance(member, Module))
        return f"{type(self).__name__}({inner})"


def _tensor_if_array(x: Any) -> Any:
    return Tensor(x) if type(x) is np.ndarray else x
