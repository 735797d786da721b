"""Learning-rate schedules. Call `schedule.step()` after `optimizer.step()`, inside `jit` or outside."""

import math
from collections.abc import Callable

import numpy as np

from pocketautograd.functions import zeros
from pocketautograd.optim.optimizers import Optimizer
from pocketautograd.state import Stateful
from pocketautograd.tensor import Setting, Tensor


class LambdaLR(Stateful):
    """Set the rate to its starting value times `factor(steps)`, where `steps` is a float64 scalar tensor."""

    def __init__(self, optimizer: Optimizer, factor: Callable[[Tensor], Tensor | float]) -> None:
        self.optimizer = optimizer
        self.factor = factor
        self.base_lr = Setting(optimizer.lr.item())
        self.steps = zeros((), np.int64)
        self._apply()

    def step(self) -> None:
        """Move one step along the schedule."""
        self.steps.assign(self.steps + 1)
        self._apply()

    def get_last_lr(self) -> list[float]:
        """The current rate, in a list as PyTorch gives it."""
        return [self.optimizer.lr.item()]

    def state_dict(self) -> dict[str, Tensor]:
        return {"base_lr": self.base_lr, "steps": self.steps}

    def _apply(self) -> None:
        self.optimizer.lr = self.base_lr * self.factor(self.steps.astype(np.float64))


class StepLR(LambdaLR):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        _require_steps("step_size", step_size)
        super().__init__(optimizer, lambda steps: gamma ** (steps / step_size).floor())


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class LinearLR(LambdaLR):
    """Move the rate's factor in a straight line over `total_iters` steps, then hold it: a warm-up or a decay."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        _require_steps("total_iters", total_iters)
        super().__init__(
            optimizer, lambda steps: start_factor + (end_factor - start_factor) * (steps / total_iters).clip(0, 1)
        )


class CosineAnnealingLR(LambdaLR):
    """Follow half a cosine wave down to `eta_min` at step `T_max`. As in PyTorch, the wave then rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        _require_steps("T_max", T_max)
        floor = eta_min / optimizer.lr.item() if eta_min else 0.0
        super().__init__(optimizer, lambda steps: floor + (1 - floor) * (1 + (math.pi * steps / T_max).cos()) / 2)


def _require_steps(name: str, steps: int) -> None:
    if not steps >= 1:
        raise ValueError(f"{name} must be at least 1; got {steps!r}")
