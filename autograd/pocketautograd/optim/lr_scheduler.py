"""Learning-rate schedules. Call `schedule.step()` after `optimizer.step()`, inside `jit` or outside."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd.functions import where, zeros
from pocketautograd.optim.optimizers import Optimizer
from pocketautograd.tensor import Setting, Tensor
from pocketautograd.tree import Stateful


class LambdaLR(Stateful):
    """Set the rate to its starting value times `lr_lambda(steps)`, where `steps` is a float64 scalar tensor."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[Tensor], Tensor | float]) -> None:
        self.optimizer, self.lr_lambda = optimizer, lr_lambda
        if optimizer.initial_lr is None:
            optimizer.initial_lr = optimizer.lr.item()
        self.base_lr, self.steps = Setting(optimizer.initial_lr), zeros((), np.int64)
        optimizer.lr = self._rate(self.steps.astype(np.float64))

    def step(self) -> None:
        """Move one step along the schedule."""
        self.steps.assign(self.steps + 1)
        self.optimizer.lr = self._rate(self.steps.astype(np.float64))

    def get_last_lr(self) -> list[float]:
        """The current rate, in a list as PyTorch gives it."""
        return [self.optimizer.lr.item()]

    def members(self) -> dict[str, Any]:
        """The state to save: the starting rate and the steps so far."""
        return {"base_lr": self.base_lr, "steps": self.steps}

    def _rate(self, steps: Tensor) -> Tensor:
        return self.base_lr * self.lr_lambda(steps)


class _Chained(LambdaLR):
    """Scales the present rate by the change in `factor`. So schedules chain, and a rate set by hand stands."""

    eta_min = 0.0
    """The rate at a `factor` of 0."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer, self.factor)

    def factor(self, steps: Tensor) -> Tensor:
        """The multiple of the starting rate after so many `steps`."""
        raise NotImplementedError

    def _rate(self, steps: Tensor) -> Tensor:
        before, now, rate = where(steps == 0, 1, self.factor(steps - 1)), self.factor(steps), self.optimizer.lr
        rising = rate + (self.base_lr - self.eta_min) * now
        return where(before == 0, rising, (rate - self.eta_min) / before * now + self.eta_min)


class StepLR(_Chained):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _require_steps("step_size", step_size), gamma
        super().__init__(optimizer)

    def _rate(self, steps: Tensor) -> Tensor:
        rate = self.optimizer.lr.astype(np.float64)
        return where((steps > 0) & (steps % self.step_size == 0), rate * self.gamma, rate)


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class LinearLR(_Chained):
    """Move the rate's factor in a straight line over `total_iters` steps, then hold it: a warm-up or a decay."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = _require_steps("total_iters", total_iters)
        """The steps from `start_factor` to `end_factor`."""
        super().__init__(optimizer)

    def factor(self, steps: Tensor) -> Tensor:
        """The multiple of the starting rate after so many `steps`."""
        return (steps / self.total_iters).clip(0, 1) * (self.end_factor - self.start_factor) + self.start_factor


class CosineAnnealingLR(_Chained):
    """Follow half a cosine wave down to `eta_min` at step `T_max`. As in PyTorch, the wave then rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _require_steps("T_max", T_max), eta_min
        super().__init__(optimizer)

    def factor(self, steps: Tensor) -> Tensor:
        """The share of the way from `eta_min` up to the starting rate, after so many `steps`."""
        return ((steps * math.pi / self.T_max).cos() + 1) / 2


def _require_steps(name: str, steps: int) -> int:
    if not steps >= 1:
        raise ValueError(f"{name} must be at least 1; got {steps!r}")
    return steps
