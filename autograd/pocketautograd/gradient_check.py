"""Check gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pocketautograd.backward import history
from pocketautograd.dtypes import FLOAT64, Array
from pocketautograd.functions import concatenate, grad
from pocketautograd.modes import set_grad_enabled
from pocketautograd.tensor import Tensor


class GradcheckError(AssertionError, RuntimeError):
    """A gradient disagrees with finite differences."""


def gradcheck(
    function: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    order: int = 1,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the whole Jacobian of `function(*inputs)` with central differences, for derivatives up to `order`.

    `function` returns a tensor or several. The inputs that require gradients are checked, in float64: float32
    ones are passed as float64 copies. A mismatch raises `GradcheckError`, which says where it is.
    """
    arguments = [_precise(x) for x in ([inputs] if isinstance(inputs, Tensor) else inputs)]
    checked = {i: x for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("gradcheck needs at least one input with requires_grad=True")

    def outputs() -> Tensor:
        result = function(*arguments)
        several = result if isinstance(result, tuple | list) else [result]
        return concatenate([y.reshape(-1) for y in several if y.dtype.kind == "f"])

    evaluate: Callable[[], Tensor] = outputs
    with set_grad_enabled(True):
        for level in range(1, order + 1):
            y = evaluate()
            connected = not {x for operation in history([y]) for x in operation.inputs}.isdisjoint(checked.values())
            for i, x in checked.items():
                analytic, numeric = _jacobian(y, x), _differences(evaluate, x, y.size, eps)
                if level == 1 and not connected and not numeric.any():
                    raise ValueError("the function's result doesn't depend on the inputs that gradcheck passed it")
                wrong = np.argwhere(~np.isclose(analytic, numeric, rtol, atol))
                if len(wrong) and raise_exception:
                    row, column = wrong[0]
                    element = list(map(int, np.unravel_index(column, x.shape)))
                    raise GradcheckError(
                        f"order {level}: output element {row} by input {i}{element} is {analytic[row, column]:.8g} "
                        f"from backward, but {numeric[row, column]:.8g} from finite differences "
                        f"({len(wrong)} of {analytic.size} entries differ)"
                    )
                if len(wrong):
                    return False
            evaluate = _derivative(evaluate, list(checked.values()), np.random.default_rng(level).normal(size=y.size))
    return True


def gradgradcheck(function: Callable[..., Any], inputs: Tensor | Sequence[Any], **options: Any) -> bool:
    """`gradcheck` to second order."""
    return gradcheck(function, inputs, order=2, **options)


def _precise(x: Any) -> Any:
    if isinstance(x, Tensor) and x.requires_grad and not (x.dtype == FLOAT64 and x.is_leaf):
        return Tensor(x, requires_grad=True, dtype=FLOAT64)
    return x


def _jacobian(y: Tensor, x: Tensor) -> Array:
    rows = np.zeros((y.size, x.size))
    for row in range(y.size if y.requires_grad else 0):
        rows[row] = grad(y, x, np.arange(y.size) == row, retain_graph=True)[0].numpy().ravel()
    return rows


def _differences(evaluate: Callable[[], Tensor], x: Tensor, outputs: int, eps: float) -> Array:
    columns, values = np.zeros((outputs, x.size)), x.data.reshape(-1)
    for column, value in enumerate(values.copy()):
        try:
            values[column] = value + eps
            above = evaluate().numpy()
            values[column] = value - eps
            columns[:, column] = (above - evaluate().numpy()) / (2 * eps)
        finally:
            values[column] = value
    return columns


def _derivative(evaluate: Callable[[], Tensor], inputs: list[Tensor], weights: Array) -> Callable[[], Tensor]:
    """The gradient of a random mix of outputs. It is mixed after a sine, so that it depends on them in turn."""

    def gradient() -> Tensor:
        y = evaluate()
        if not y.requires_grad:
            return y
        return concatenate([g.reshape(-1) for g in grad((y + weights).sin().sum(), inputs, create_graph=True)])

    return gradient
