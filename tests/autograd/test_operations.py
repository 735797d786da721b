"""Every operation: its values against NumPy, its gradients against finite differences, compiled against eager."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from pocketautograd import Tensor, gradcheck, jit

catalogue = runpy.run_path(str(Path(__file__).with_name("operations.py")))
cases, derivatives, ours = catalogue["cases"], catalogue["derivatives"], catalogue["Ours"]()
DRAWS = [cases(seed) for seed in range(6)]


class Textbook:
    """NumPy, and the plain definitions of what it lacks."""

    def __getattr__(self, name):
        return DEFINITIONS.get(name) or getattr(np, name)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def pick(x, index):
    return np.take_along_axis(x, index[..., None], -1)[..., 0]


def windows(x, kernel, stride, padding, fill):
    """[n, channels, rows, columns, kernel height, kernel width]."""
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, kernel, (2, 3))[:, :, :: stride[0], :: stride[1]]


DEFINITIONS = {
    "conv2d": lambda x, w, b, *rest: (
        np.einsum("ncyxij,ocij->noyx", windows(x, w.shape[2:], *rest, 0), w) + b[:, None, None]
    ),
    "max_pool2d": lambda *args: windows(*args, -np.inf).max((4, 5)),
    "avg_pool2d": lambda *args: windows(*args, 0).mean((4, 5)),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "logsumexp": lambda x, axis, keepdims: np.log(np.exp(x).sum(axis, keepdims=keepdims)),
    "norm": np.linalg.norm,
    "softmax": softmax,
    "log_softmax": lambda x, axis: np.log(softmax(x, axis)),
    "pick": pick,
    "gather": lambda x, axis, index: np.take_along_axis(x, index, axis),
    "mse": lambda a, b: np.mean((a - b) ** 2),
    "huber": lambda a, b, d: np.mean(np.where(abs(a - b) < d, (a - b) ** 2 / 2, d * (abs(a - b) - d / 2))),
    "hinge": lambda x, y: np.mean(np.maximum(0, 1 - x * y)),
    "cross_entropy": lambda x, classes, axis: -np.mean(np.log(pick(softmax(x), classes))),
    "binary_cross_entropy_with_logits": lambda x, y: np.mean(y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)),
    "layer_norm": lambda x, w, b: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b,
}


@pytest.mark.parametrize("name", DRAWS[0])
def test_values_equal_numpys(name):
    for draw in DRAWS:
        function, arrays = draw[name]
        result = function(ours, *map(Tensor, arrays)).numpy()
        np.testing.assert_allclose(result, function(Textbook(), *arrays), rtol=1e-10, atol=1e-12, strict=True)
        assert function(ours, *[Tensor(array, dtype=np.float32) for array in arrays]).dtype == np.float32


@pytest.mark.parametrize("name", DRAWS[0])
def test_first_and_second_derivatives_equal_finite_differences(name):
    for draw in DRAWS[:4]:
        function, arrays = draw[name]
        inputs = [Tensor(array, requires_grad=True) for array in arrays]
        assert gradcheck(lambda *xs, f=function: f(ours, *xs), inputs, order=2, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("seed", "dtype", "tolerance"), [(0, np.float64, 1e-9), (1, np.float32, 2e-3)])
def test_compiled_derivatives_equal_the_eager_ones(seed, dtype, tolerance, monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    draw = DRAWS[seed]
    inputs = {name: [Tensor(array, True, dtype=dtype) for array in arrays] for name, (_, arrays) in draw.items()}

    def everything(inputs):
        return {name: derivatives(ours, draw[name][0], xs) for name, xs in inputs.items()}

    eager, compiled = everything(inputs), jit(everything)(inputs)
    for name in draw:
        for expected, result in zip(eager[name], compiled[name], strict=True):
            np.testing.assert_allclose(
                result.numpy(), expected.numpy(), tolerance, tolerance, err_msg=name, strict=True
            )
