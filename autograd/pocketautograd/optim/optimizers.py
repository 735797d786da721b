"""SGD, Adam and AdamW, with PyTorch's formulas and defaults."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pocketautograd.functions import where, zeros, zeros_like
from pocketautograd.modes import is_tracing, no_grad
from pocketautograd.nn.module import SparseParameter
from pocketautograd.sparse import touched_rows
from pocketautograd.tensor import Setting, Tensor, as_tensor
from pocketautograd.tree import Stateful


class Optimizer(Stateful):
    """Moves parameters along their gradients. One without a gradient is left alone, as is its share of the state."""

    def __init__(self, parameters: Iterable[Tensor], lr: float | Tensor) -> None:
        self.parameters = _distinct_leaves(parameters)
        """The tensors that it changes, each once."""
        self._lr = Setting(0.0)
        self.lr = lr
        self.initial_lr: float | None = None
        """The rate when the first schedule took over."""

    @property
    def lr(self) -> Tensor:
        """The learning rate. Set it to a float or a scalar tensor at any time; compiled steps follow."""
        return self._lr

    @lr.setter
    def lr(self, value: float | Tensor) -> None:
        if not isinstance(value, Tensor):
            _require_range("lr", value)
        self._lr.assign(value)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients, which `backward` would otherwise add to, or else make them zeros."""
        for parameter in self.parameters:
            parameter.grad = None if set_to_none or parameter.grad is None else 0.0

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        raise NotImplementedError

    def members(self) -> dict[str, Any]:
        """The state to save: the learning rate."""
        return {"lr": self._lr}


class SGD(Optimizer):
    """Gradient descent, optionally with (Nesterov) momentum and L2 weight decay."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(parameters, lr)
        self.momentum = _require_range("momentum", momentum, below=1)
        """The share of its velocity that a parameter keeps at each step."""
        self.weight_decay = _require_range("weight_decay", weight_decay)
        """The multiple of a parameter that is added to its gradient."""
        self.nesterov = nesterov
        """Whether a step looks ahead along the velocity."""
        self.velocities = [zeros(p.shape, p.dtype) for p in self.parameters]
        """One for each parameter, in its shape."""

    def step(self) -> None:
        """Move each parameter that has a gradient by `lr` times that gradient, or its velocity."""

        def moved(direction: Any, weight: Any, velocity: Any = None) -> Sequence[Any]:
            if self.weight_decay:
                direction = direction + self.weight_decay * weight
            if velocity is None:
                return [weight - lr * direction]
            velocity = self.momentum * velocity + direction
            direction = direction + self.momentum * velocity if self.nesterov else velocity
            return weight - lr * direction, _flushed(velocity)

        lr = self._lr if is_tracing() else self._lr.item()
        with no_grad():
            for parameter, velocity in zip(self.parameters, self.velocities, strict=True):
                _update(moved, [parameter, velocity] if self.momentum else [parameter])

    def members(self) -> dict[str, Any]:
        """The state to save: the learning rate and, with momentum, the velocities."""
        return super().members() | {"velocity": self.velocities if self.momentum else []}


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). `weight_decay` is an L2 penalty, added to the gradient."""

    decoupled, default_decay = False, 0.0

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
    ) -> None:
        super().__init__(parameters, lr)
        self.betas = _require_range("betas[0]", betas[0], below=1), _require_range("betas[1]", betas[1], below=1)
        """The shares of `means` and of `squares` that are kept at each step."""
        self.eps = _require_range("eps", eps)
        """Added to the root of the mean square, so that it is never 0."""
        self.weight_decay = self.default_decay if weight_decay is None else _require_range("weight_decay", weight_decay)
        """The strength of the pull toward 0."""
        self.means = [zeros_like(parameter) for parameter in self.parameters]
        """The running mean of each parameter's gradient, in its shape."""
        self.squares = [zeros_like(parameter) for parameter in self.parameters]
        """The running mean of that gradient's square."""
        self.steps = zeros(len(self.parameters), np.int64)
        """int64 [parameters]: the updates so far. Each has its own count, since it may miss some."""

    def step(self) -> None:
        """Move each parameter that has a gradient by up to about `lr` in each element."""
        moving = [parameter.grad is not None for parameter in self.parameters]
        (beta1, beta2), decay, tracing = self.betas, self.weight_decay, is_tracing()
        lr: Any = self._lr if tracing else self._lr.item()
        steps: Any = self.steps if tracing else self.steps.data
        with no_grad():
            steps += 1 if all(moving) else np.array(moving)
            t: Any = (steps if all(moving) else steps + (steps == 0)).astype(np.float64)
            flushing = tracing or (t % _FLUSH_EVERY == 0).any()

            # Both bias corrections are folded into scalars, which saves two divisions per weight.
            root = (1 - beta2**t) ** 0.5
            rates, floors = _numbers(lr * root / (1 - beta1**t)), _numbers(self.eps * root)

            def moved(g: Any, w: Any, m: Any, v: Any) -> Sequence[Any]:
                if decay:
                    w, g = (w * (1 - lr * decay), g) if self.decoupled else (w, g + decay * w)
                m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * (g * g)
                w = w - rate * m / (v**0.5 + floor)
                return (w, _flushed(m), _flushed(v)) if flushing else (w, m, v)

            for *state, rate, floor in zip(self.parameters, self.means, self.squares, rates, floors, strict=True):  # noqa: B007
                _update(moved, state)

    def members(self) -> dict[str, Any]:
        """The state to save: the learning rate, the running means and the counts."""
        return super().members() | {"mean": self.means, "square": self.squares, "steps": self.steps}


class AdamW(Adam):
    """Adam whose weight decay, 0.01 by default, shrinks the parameters directly (Loshchilov and Hutter, 2019)."""

    decoupled, default_decay = True, 0.01


# A running average whose gradient stays zero (a dead ReLU) decays into denormal floats, which many CPUs handle
# tens of times slower. This is far below any useful value and far above float32's denormals.
_NEGLIGIBLE = 1e-28
_FLUSH_EVERY = 32  # eager steps: too few to decay from negligible to denormal at any rate from 0.5 up


def _update(moved: Callable[..., Sequence[Any]], state: Sequence[Tensor]) -> None:
    """Assign `moved(gradient, *state)` to `state`: a parameter, and then what the optimiser keeps for it."""
    if (gradient := state[0].grad) is None:
        return
    if isinstance(state[0], SparseParameter):
        rows, gradient = touched_rows(gradient)
        used, olds = (gradient != 0).any(tuple(range(1, gradient.ndim)), keepdims=True), [x[rows] for x in state]
        for tensor, old, new in zip(state, olds, moved(gradient, *olds), strict=True):
            tensor[rows] = where(used, new, old)
    elif is_tracing():
        for tensor, new in zip(state, moved(gradient, *state), strict=True):
            tensor.assign(new)
    else:  # an update needs no graph, so its formulas run on bare arrays and floats, in half the time
        for tensor, new in zip(state, moved(gradient._data, *[x._data for x in state]), strict=True):
            tensor._write(new if type(new) is Tensor else Tensor._wrap(new))


def _flushed(average: Any) -> Tensor:
    return where(abs(average) < _NEGLIGIBLE, 0.0, as_tensor(average))


def _numbers(vector: Any) -> list[Any]:
    """The elements as Python floats, or while tracing as tensors that promote like them."""
    if not is_tracing():
        return list(vector.tolist())
    numbers = list(vector)
    for number in numbers:
        number._weak = True
    return numbers


def _require_range(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and below {below}; got {value!r}")
    return float(value)


def _distinct_leaves(parameters: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(parameters, Tensor) or not isinstance(parameters, Iterable):
        raise TypeError(f"pass a list of tensors, such as model.parameters(); got a {type(parameters).__name__}")
    distinct = list({id(parameter): parameter for parameter in parameters}.values())
    if not distinct:
        raise ValueError("the optimiser got no parameters")
    for parameter in distinct:
        if not isinstance(parameter, Tensor):
            kind = type(parameter).__name__
            advice = {"dict": "; use one optimiser for each group", "Value": "; use pocketautograd.scalar.SGD"}
            raise TypeError(f"an optimiser changes tensors, not a {kind}{advice.get(kind, '')}")
        if not parameter.is_leaf:
            raise ValueError(f"can't optimise a computed tensor (shape {parameter.shape}); pass those it is made from")
    return distinct
