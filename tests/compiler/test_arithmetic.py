"""Compiled arithmetic equals NumPy's, at the edges too."""

import operator

import numpy as np
import pytest

from pocketautograd import Generator, Tensor, jit, maximum, minimum

SPECIAL = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1e-45,
    1e-39,
    1e-20,
    1,
    -1,
    0.5,
    -3,
    88.7,
    89,
    -87,
    -103,
    1000,
    -1000,
    3e38,
]


def compiled(function, *arrays):
    return [result.numpy() for result in jit(function)(*arrays)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_are_accurate_to_a_few_last_places(dtype):
    magnitudes = np.geomspace(1e-30, 1e30, 3001)
    x = np.concatenate([SPECIAL, np.linspace(-90, 90, 4001), magnitudes, -magnitudes]).astype(dtype)
    exact = {name: getattr(np, name) for name in ["exp", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "floor"]}
    exact["sigmoid"] = lambda x: 1 / (1 + np.exp(-x))
    results = compiled(lambda x: [getattr(x, name)() for name in exact], x)
    for (name, function), result in zip(exact.items(), results, strict=True):
        with np.errstate(all="ignore"):
            want = function(x.astype("float64")).astype(dtype)
        np.testing.assert_allclose(result, want, rtol=4 * np.finfo(dtype).eps, atol=2e-38, err_msg=name)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integer_edges(dtype):
    info = np.iinfo(dtype)
    values = [n for n in (0, 1, -1, 2, 4, 5, -5, 7, 8, 31, 32, 63, 64, 65, info.min, info.max) if n >= info.min]
    a, b = np.meshgrid(np.array(values, dtype), np.array(values, dtype))
    operators = [operator.floordiv, operator.mod, operator.lshift, operator.rshift, operator.mul, operator.sub]
    operators += [lambda a, b: abs(a), lambda a, b: -a, lambda a, b: a % 4, lambda a, b: a // 4]
    for function, result in zip(operators, compiled(lambda a, b: [f(a, b) for f in operators], a, b), strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(result, function(a, b))


def test_float_edges():
    a, b = np.meshgrid(np.float32(SPECIAL), np.float32(SPECIAL))
    operators = [operator.floordiv, operator.mod, operator.pow, operator.truediv, operator.le, operator.ne]
    results = compiled(lambda a, b: [maximum(a, b), minimum(a, b), a.relu(), *(f(a, b) for f in operators)], a, b)
    with np.errstate(all="ignore"):
        expected = [np.maximum(a, b), np.minimum(a, b), np.maximum(a, 0), *(f(a, b) for f in operators)]
    for result, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, want, rtol=1e-6, atol=2e-38)


@pytest.mark.parametrize("shape", [(3, 5), (40, 70)])
def test_nan_passes_through_reductions(shape):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    x[1, 2] = x[1, 4] = np.nan
    cases = [(name, axis) for name in ("max", "min", "argmax", "argmin", "sum") for axis in (0, 1, None)]
    for (name, axis), result in zip(cases, compiled(lambda x: [getattr(x, n)(a) for n, a in cases], x), strict=True):
        np.testing.assert_allclose(result, getattr(x, name)(axis), rtol=1e-4, atol=1e-5)


def test_casts_truncate_and_wrap():
    x = np.float32([0, 0.9, -0.9, 1.5, -1.5, 127, 200, 300, -200, 70000, 2e9])
    dtypes = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
    for dtype, result in zip(dtypes, compiled(lambda x: [x.astype(d) for d in dtypes], x), strict=True):
        np.testing.assert_array_equal(result, x.astype("int64").astype(dtype))
    assert compiled(lambda x: [x.astype("uint64")], np.float64([1.5 * 2**63]))[0] == 3 * 2**62


def test_random_bits_are_the_same_as_eager():
    def draws(rng):
        return [rng.bits(37), rng.uniform((5, 3)), rng.integers(7, 20), rng.permutation(9), rng.state]

    rng = Generator(3)
    for result, want in zip(jit(draws)(rng), draws(Generator(3)), strict=True):
        np.testing.assert_array_equal(result.numpy(), want.numpy())


def test_a_long_sum_keeps_its_accuracy():
    x = np.full(20_000_000, 0.1, "float32")
    total, columns = jit(lambda x: (x.sum(), x.reshape(-1, 2).sum(0)))(Tensor(x))
    assert total.item() == pytest.approx(2e6, rel=1e-5)
    assert columns.numpy() == pytest.approx(1e6, rel=1e-5)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 1, 1),
        (1, 64, 200),
        (64, 64, 2),
        (2, 100, 33),
        (37, 300, 129),
        (300, 301, 130),
        (19, 3, 77),
        (0, 3, 2),
        (2, 0, 3),
    ],
)
def test_matmul_and_its_gradients_in_every_layout(rows, depth, columns):
    numbers = np.random.default_rng(0)
    a, b, g = (numbers.integers(-3, 4, s).astype("float32") for s in [(rows, depth), (depth, columns), (rows, columns)])
    results = compiled(lambda a, b, g: [(a @ b + 1).relu(), g @ b.T, a.T @ g], a, b, g)
    for result, want in zip(results, [np.maximum(a @ b + 1, 0), g @ b.T, a.T @ g], strict=True):
        np.testing.assert_array_equal(result, want)
