"""SGD, Adam and AdamW, with PyTorch's formulas and defaults."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from pocketautograd.control import check, when
from pocketautograd.functions import concatenate, where, zeros
from pocketautograd.modes import is_tracing, no_grad
from pocketautograd.state import Stateful
from pocketautograd.tensor import Setting, Tensor


class Optimizer(Stateful):
    """Moves parameters along their gradients. One without a gradient is left alone, as is its share of the state."""

    def __init__(self, parameters: Iterable[Tensor], lr: float | Tensor) -> None:
        self.parameters = _distinct_leaves(parameters)
        self._lr = Setting(0.0)
        self.lr = lr

    @property
    def lr(self) -> Tensor:
        """The learning rate. Set it to a float or a scalar tensor at any time; compiled steps follow."""
        return self._lr

    @lr.setter
    def lr(self, value: float | Tensor) -> None:
        if not isinstance(value, Tensor):
            _require_range("lr", value)
        self._lr.assign(value)

    def zero_grad(self) -> None:
        """Forget the parameters' gradients, which `backward` would otherwise add to."""
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs."""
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
        self.weight_decay = _require_range("weight_decay", weight_decay)
        self.nesterov = nesterov
        self.velocities = [zeros(p.shape, p.dtype) for p in self.parameters] if momentum else []

    def step(self) -> None:
        lr = _number(self._lr)
        with no_grad():
            for index, parameter in enumerate(self.parameters):
                if (direction := parameter.grad) is None:
                    continue
                if self.weight_decay:
                    direction = direction + self.weight_decay * parameter
                if self.velocities:
                    velocity = _flushed(self.momentum * self.velocities[index] + direction)
                    self.velocities[index].assign(velocity)
                    direction = direction + self.momentum * velocity if self.nesterov else velocity
                parameter.assign(parameter - lr * direction)

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {f"velocity.{index}": v for index, v in enumerate(self.velocities)}


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). `weight_decay` is an L2 penalty, added to the gradient.

    The moments of all parameters lie end to end in two vectors, so a step is one pass however many layers there are.
    """

    decoupled = False

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr)
        self.betas = _require_range("betas[0]", betas[0], below=1), _require_range("betas[1]", betas[1], below=1)
        self.eps = _require_range("eps", eps)
        self.weight_decay = _require_range("weight_decay", weight_decay)
        self._offsets = [0, *accumulate(parameter.size for parameter in self.parameters)]
        dtype = np.result_type(*{parameter.dtype for parameter in self.parameters})
        self.mean = zeros((self._offsets[-1],), dtype)
        self.square = zeros((self._offsets[-1],), dtype)
        self.steps = zeros((len(self.parameters),), np.int64)
        # Once a parameter has missed a step it needs its own bias correction, so each is then updated separately.
        self._in_step = True

    def step(self) -> None:
        gradients = {index: g for index, p in enumerate(self.parameters) if (g := p.grad) is not None}
        if not gradients:
            return
        self._compare_steps()
        self._in_step &= len(gradients) == len(self.parameters)
        with no_grad():
            if self._in_step:
                if is_tracing():
                    check(self.steps == self.steps[0], _OUT_OF_STEP, RuntimeError)
                self.steps.assign(self.steps + 1)
                self._update(self.parameters, list(gradients.values()), self.mean, self.square, self.steps[0])
                return
            for index, gradient in gradients.items():
                span = slice(self._offsets[index], self._offsets[index + 1])
                mean, square, steps = self.mean[span], self.square[span], self.steps[index] + 1
                self._update([self.parameters[index]], [gradient], mean, square, steps)
                self.mean[span], self.square[span], self.steps[index] = mean, square, steps

    def _update(
        self, parameters: list[Tensor], gradients: list[Tensor], mean: Tensor, square: Tensor, steps: Tensor
    ) -> None:
        """Take step number `steps` for `parameters`, whose moments lie end to end in `mean` and `square`."""
        (beta1, beta2), t, lr = self.betas, _number(steps), _number(self._lr)
        if self.weight_decay and not self.decoupled:
            gradients = [g + self.weight_decay * p for g, p in zip(gradients, parameters, strict=True)]
        join: Any = concatenate if is_tracing() else np.concatenate
        gradient = join([_array(g).reshape(-1) for g in gradients])
        mean.assign(m := beta1 * _array(mean) + (1 - beta1) * gradient)
        square.assign(v := beta2 * _array(square) + (1 - beta2) * (gradient * gradient))

        # Both bias corrections are folded into scalars, which saves two divisions per weight.
        root = (1 - beta2**t) ** 0.5
        change = m * (lr * root / (1 - beta1**t)) / (v**0.5 + self.eps * root)
        end = 0
        for parameter in parameters:
            weights = _array(parameter)
            if self.decoupled and self.weight_decay:
                weights = weights * (1 - lr * self.weight_decay)
            start, end = end, end + weights.size
            parameter.assign(weights - change[start:end].reshape(weights.shape))
        when(t % _FLUSH_EVERY == 0, lambda: (mean.assign(_flushed(mean)), square.assign(_flushed(square))))

    def _compare_steps(self) -> None:
        if not is_tracing():
            self._in_step = len(set(self.steps.tolist())) == 1

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"mean": self.mean, "square": self.square, "steps": self.steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._compare_steps()


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly (Loshchilov and Hutter, 2019)."""

    decoupled = True

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay)


_OUT_OF_STEP = (
    "this Adam step was compiled when all parameters had taken equally many steps, and some have since missed one; "
    "apply jit to the function again, or give those parameters an optimiser of their own"
)

# A running average whose gradient stays zero (a dead ReLU) decays into denormal floats, which many CPUs handle
# tens of times slower. This is far below any useful value and far above float32's denormals.
_NEGLIGIBLE = 1e-28
_FLUSH_EVERY = 32  # steps: too few to decay from negligible to denormal at any rate from 0.5 up


def _array(tensor: Tensor) -> Any:
    """An update needs no graph, so eagerly its formulas run on the bare array, in half the time."""
    return tensor if is_tracing() else tensor._data


def _number(scalar: Tensor) -> Any:
    """Likewise a Python float, or while tracing a tensor that promotes like one."""
    if not is_tracing():
        return float(scalar)
    traced = scalar.astype(np.float64).detach()
    traced._weak = True
    return traced


def _flushed(average: Tensor) -> Tensor:
    return where(average.abs() < _NEGLIGIBLE, 0.0, average)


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
