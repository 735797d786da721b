"""NumPy's functions on tensors: against NumPy on arrays, finite differences, and their compiled selves."""

import math
import operator
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pocketautograd import Setting, Tensor, detect_anomaly, grad, gradcheck, jit, no_grad, numpy_api, scan

pytestmark = pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors", "ignore:All-NaN")

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 3, 4))
K = RANDOM.integers(-9, 9, (3, 4))
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 0.49999997, 8388609.0, np.inf, -np.inf, np.nan]


def written(write):
    def case(x, y, k):
        write(x := (x.detach() if isinstance(x, Tensor) else x).copy(), k)
        return x

    return case


# Functions of two float matrices and an integer one, all (3, 4).
CASES = {
    "angles": lambda x, y, k: [np.arctan2(x, y[0]), np.arctan(x), np.arcsin(x / 4), np.arccos(y / 4), np.hypot(x, 2)],
    "degrees": lambda x, y, k: [np.deg2rad(x), np.degrees(x)],
    "rounding": lambda x, y, k: [np.round(x, 1), (x * 99).round(-1), np.round(k * 5, -1), np.trunc(x), *np.modf(x)],
    "remainders": lambda x, y, k: [np.fmod(x, y), np.fmod(k, k[0]), *divmod(k, 4), *divmod(7, k), np.divmod(x, y)[1]],
    "signs": lambda x, y, k: [np.sign(k), np.copysign(x, y), np.fabs(x), np.heaviside(x, 0.5), np.fmax(x, y)],
    "powers": lambda x, y, k: [2 ** abs(k), np.power(k, abs(k[0])), (-1) ** (abs(k) * 99), k**0, np.power(x, 2)],
    "logarithms": lambda x, y, k: [np.log2(abs(x)), np.log10(abs(x)), np.exp2(x), np.expm1(x), np.reciprocal(x)],
    "bits": lambda x, y, k: [np.invert(k), np.left_shift(1, abs(k)), np.bitwise_count(k * 12345), np.bitwise_xor(k, 5)],
    "logic": lambda x, y, k: [
        np.logical_and(k, x > 0),
        np.logical_or(k > 0, 0),
        np.logical_not(k),
        np.isin(k, [1, -2]),
    ],
    "close": lambda x, y, k: [np.isclose(x, y, atol=0.7), np.isclose(k, 3), np.isin(k, k[0], invert=True)],
    "sums": lambda x, y, k: [np.sum(x, 1, keepdims=True), np.sum(k, 0, np.int8), np.mean(a=x), np.cumsum(k, axis=-1)],
    "spread": lambda x, y, k: [np.std(x, ddof=1), np.ptp(x, 0), np.median(x, 1), np.median(x, axis=0, keepdims=True)],
    "extremes": lambda x, y, k: [np.amax(x, (0, 1)), np.argmin(k, 1), np.nanmin(np.where(k > 0, x, np.nan))],
    "counts": lambda x, y, k: [np.count_nonzero(k, axis=1), np.any(k > 7, 0), np.all(k), np.nansum(x, out=None)],
    "averages": lambda x, y, k: [np.average(x, 0, [1, 2, 0.1]), np.average(x, weights=y * y), np.average(x, -1)],
    "products": lambda x, y, k: [np.prod(x * (k > -5), 0), k.prod(), np.cumprod(x, 1), k.cumprod(), np.prod(x[:0], 0)],
    "diff": lambda x, y, k: [np.diff(x, 2), np.diff(k > 0, axis=0), np.diff(x, prepend=0, append=y)],
    "sort": lambda x, y, k: [np.sort(x), np.sort(x, None), k.argsort(0, kind="stable"), np.sort(k > 0, axis=-2)],
    "partition": lambda x, y, k: [np.partition(x, 2)[:, 2], np.argpartition(x, 1, axis=0)[1]],
    "search": lambda x, y, k: [np.searchsorted(np.sort(k, None), k, side) for side in ("left", "right")],
    "digitize": lambda x, y, k: [np.digitize(k, b, r) for b in ([-2, 0, 3], [3, 0], -np.sort(k[0])) for r in (0, 1)],
    "interp": lambda x, y, k: [np.interp(x, np.sort(y[0]), y[1]), np.interp(x, [-0.3, 0.1], [0.7, 2], -5, right=5)],
    "interp around": lambda x, y, k: [np.interp(x * 3, [5, 0.1, -1], y[0, :3], period=4), np.interp(x, [0], [2])],
    "roll": lambda x, y, k: [
        np.roll(x, 5),
        np.roll(x, (-1, 6), (0, -1)),
        np.roll(x, k[0, 0], 1),
        np.roll(x, 1, (0, 1)),
    ],
    "pad": lambda x, y, k: [np.pad(x, ((0, 5), (2, 1)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
    "pad constant": lambda x, y, k: [np.pad(k > 0, 1), np.pad(x, (0, 2), constant_values=((1, 0.1), (3, 4)))],
    "mirror": lambda x, y, k: [np.flip(x), np.fliplr(x), np.flipud(x), *(np.rot90(x, n, (1, 0)) for n in (-1, 1, 2))],
    "repeat": lambda x, y, k: [np.tile(x, (2, 1, 2)), np.tile(x, 2), x.repeat(2), np.repeat(x, [1, 0, 2], axis=0)],
    "axes": lambda x, y, k: [np.moveaxis(np.expand_dims(x, (0, -1)), (0, 1), (-1, 2)), x.swapaxes(0, -1), x.ravel()],
    "transpose": lambda x, y, k: [np.transpose(x, (0, 1)), np.transpose(x), np.atleast_2d(x[0]), np.squeeze(x[:1])],
    "join": lambda x, y, k: [f([x[0], y[1]]) for f in (np.hstack, np.vstack, np.dstack, np.column_stack)],
    "append": lambda x, y, k: [np.append(x, [0.1]), np.stack((x, y), -1, dtype=np.float32) > 0, np.hstack([x, y])],
    "split": lambda x, y, k: [*np.split(x, 2, -1), *np.array_split(x, 2), *np.hsplit(x, [1, 9]), np.delete(x, -1, 1)],
    "grids": lambda x, y, k: [*np.meshgrid(x[0], y[:, 0]), *np.broadcast_arrays(x[0], k), np.linspace(x[0], 2, 5)],
    "windows": lambda x, y, k: [sliding_window_view(x, (2, 3)), sliding_window_view(x, 2, axis=0)],
    "diagonals": lambda x, y, k: [x.diagonal(1), np.diagonal(x, -1, 1, 0), x.trace(), np.tril(x), np.triu(k > 0, 1)],
    "like": lambda x, y, k: [np.zeros_like(k, bool), np.ones_like(x, shape=2), np.full_like(x, y[0]), np.copy(x)],
    "choose": lambda x, y, k: [np.select([k > 3, k > 0], [x, 2], y), np.choose(k % 3, [x, 0.1, y[0]])],
    "clip": lambda x, y, k: [np.clip(x, None, y), np.clip(x, [0.1] * 4, 1), np.clip(0.3, x, 9), np.clip(k, -1, 1)],
    "take": lambda x, y, k: [np.take(x, k), x.take(k[0], 1, mode="wrap"), np.take(x, k, axis=0, mode="clip")],
    "along": lambda x, y, k: [np.take_along_axis(x, k % 8 - 4, -1), np.take_along_axis(x, k[:1, :1] % 3, axis=0)],
    "ravel": lambda x, y, k: [*np.unravel_index(k % 6, (2, 3)), np.ravel_multi_index((k, k[0]), (3, 4), "wrap")],
    "dot": lambda x, y, k: [x.dot(y.T), np.dot(x, y[0]), np.dot(k, k.T), np.dot(k > 3, k.T < 0), np.inner(x, y)],
    "outer": lambda x, y, k: [np.outer(x, y[0]), np.tensordot(x, y), np.vecdot(x, y, axis=0), np.dot(2, x)],
    "cross": lambda x, y, k: [np.cross(x, y, axis=0), np.cross(x.T, [0.1, 0, 1])],
    "einsum": lambda x, y, k: [np.einsum(s, x, y) for s in ("ij,kj", "ij,ij->i", "...j,...j", "ij, kl -> lj")],
    "einsum of three": lambda x, y, k: [np.einsum("ii,ij,j...", x[:, :3], y, y.T), np.einsum("ji", x)],
    "norm": lambda x, y, k: [np.linalg.norm(x), *(np.linalg.norm(x, p, -1, True) for p in (None, 0, 1, 3, -np.inf))],
    "put": written(lambda x, k: np.put_along_axis(x, k[:, :1] % 4, 7, 1)),
    "sort in place": written(lambda x, k: x.sort(axis=0)),
    "masked write": written(lambda x, k: (operator.setitem(x, k > 0, 0), operator.setitem(x, k[:, 0] < 0, K[0]))),
    "masked column": written(lambda x, k: operator.setitem(x, (k[:, 0] > 0, 1), 9)),
}


def assert_same(results, expected, tolerance, name=""):
    for i, (result, value) in enumerate(zip(results, expected, strict=True)):
        assert isinstance(result, Tensor), (name, i)
        value = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
        np.testing.assert_allclose(result.numpy(), value, tolerance, 0, strict=True, err_msg=f"{name} {i}")


@pytest.mark.parametrize("name", CASES)
def test_results_and_dtypes_are_numpys(name):
    with np.errstate(divide="ignore"):
        assert_same(CASES[name](Tensor(X), Tensor(Y), Tensor(K)), CASES[name](X, Y, K), 1e-13)
    singles = CASES[name](Tensor(X, dtype=np.float32), Tensor(Y, dtype=np.float32), Tensor(K))
    assert all(result.dtype != np.float64 for result in singles)


def weighted_sum(results):
    floats = [y.ravel() for y in results if y.dtype.kind == "f"]
    return sum((y * np.cos(np.arange(y.size), dtype=y.dtype)).sum() for y in floats)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.__name__ == "<lambda>"])
def test_gradients_equal_finite_differences(name):
    def total(x, y):
        return weighted_sum([x * y, *CASES[name](x, y, Tensor(K))])

    assert gradcheck(total, [Tensor(X, True), Tensor(Y, True)], order=2 if name == "angles" else 1)


def test_compiled_results_and_gradients_equal_the_eager_ones(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")

    def everything(x, y, k):
        results = {name: list(case(x, y, k)) for name, case in CASES.items()}
        chosen = [y for name in ("angles", "sort", "interp", "pad", "products") for y in results[name]]
        return results | {"gradients": grad(weighted_sum(chosen), [x, y])}

    inputs = Tensor(X, True, dtype=np.float32), Tensor(Y, True, dtype=np.float32), Tensor(K)
    eager, compiled = everything(*inputs), jit(everything)(*inputs)
    for name in eager:
        assert_same(compiled[name], eager[name], 1e-4, name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edge_values(dtype, backend):
    limits = np.finfo(dtype)
    x = np.array([*EDGES, limits.max / 2, -limits.tiny, limits.smallest_subnormal * 64, *X.ravel()], dtype)
    unary = np.arctan, np.arcsin, np.arccos, np.rint, np.ceil, np.trunc, np.sign, np.log2, np.nan_to_num, np.isinf

    def everything(x):
        binary = [f(x[:, None], x) for f in (np.arctan2, np.hypot, np.copysign, np.fmod, np.fmin, np.isclose)]
        binary.append(np.isclose(x[:, None], x, equal_nan=True))
        return [*binary, *(f(x) for f in unary), np.interp(x, [-1, 0, 0, 1], [0, 1, 2, 4]).astype(dtype)]

    with np.errstate(all="ignore"):
        expected = everything(x)
    results = jit(everything)(x)
    assert_same(results, expected, 4 * limits.eps)
    for i, (result, value) in enumerate(zip(results, expected, strict=True)):
        if i != 4:  # NumPy's fmin takes either zero
            np.testing.assert_array_equal(np.signbit(result.numpy()[value == 0]), np.signbit(value[value == 0]))


def test_whole_answers_are_exact(backend):
    def everything(n):
        return np.log2(2**n), np.hypot(5 * n, 12 * n), np.arctan2(n + 1, -n - 1)

    logarithms, lengths, angles = jit(everything)(n := np.arange(40))
    assert (logarithms.tolist(), lengths.tolist()) == (n.tolist(), (13 * n).tolist())
    assert set(angles.numpy()) == {np.float32(0.75 * np.pi)}


def test_compiled_sorts_are_stable_and_put_nan_last(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    random = np.random.default_rng(1)
    arrays = [random.choice(np.float32(EDGES), shape) for shape in [(2, 0), (3, 1), (5, 100), (3, 129), (10_000,)]]
    arrays += [random.integers(2**62, 2**62 + 50, (2, 256)), random.integers(0, 256, 20).astype(np.uint8)]
    orders = jit(lambda xs: [np.argsort(x) for x in xs] + [np.argsort(xs[3].T, 0).T])(arrays)
    assert_same(orders, [np.argsort(x, kind="stable") for x in [*arrays, arrays[3]]], 0)


def test_a_long_sort_is_no_more_code_than_a_shorter_one():
    short, long = (jit(np.sort).show("trace", np.zeros(size)).count("\n") for size in (200, 100_000))
    assert short == long


def test_gradients_cross_a_scan_of_sorts_and_angles(backend):
    def total(x):
        return scan(lambda carry, row: (np.arctan2(np.sort(row), carry), None), x[0], x)[0].square().sum()

    x = Tensor(np.random.default_rng(2).normal(size=(3, 130)), True)
    expected = grad(
        np.arctan2(np.sort(x[2]), np.arctan2(np.sort(x[1]), np.arctan2(np.sort(x[0]), x[0]))).square().sum(), x
    )
    assert_same(jit(lambda x: grad(total(x), x))(x), expected, 1e-9)


def test_the_origin_has_no_slope_and_no_anomaly():
    x = Tensor([0.0, 0.0], True)
    with detect_anomaly():
        (np.arctan2(x[0], x[1]) + np.hypot(x[0], x[1]) + np.linalg.norm(x) + np.round(x).sum()).backward()
    assert x.grad.tolist() == [0, 0]


def test_a_function_of_settings_is_precise_and_widens_nothing():
    angle = np.arctan2(Setting(0.1), 0.3)
    assert angle.item() == pytest.approx(math.atan2(0.1, 0.3), rel=1e-15)
    assert (angle * Tensor([1.0])).dtype == np.float32


def test_a_number_need_not_fit_the_integers_that_become_floats():
    assert np.copysign(Tensor([3], dtype=np.uint8), -1).tolist() == [-3]


def test_writing_to_a_result_leaves_the_argument_alone(backend):
    def write(k):
        for result in (np.round(k), np.roll(k, 0, 0), np.pad(k, 0), np.rot90(k, 4), np.floor(k), np.take(k, 0, 0)):
            result[0] = 99
        return k

    assert jit(write)(K).tolist() == K.tolist()


def test_indexes_and_powers_out_of_range_raise(backend):
    for function in (lambda k: 2**k, lambda k: np.unravel_index(k, (9, 9)), lambda k: np.choose(k % 2 - 1, [1, 2])):
        with pytest.raises(ValueError, match=r"negative power|outside 0 to"):
            jit(function)(K)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.unique(x), r"np\.unique can't be compiled .*one_hot"),
        (lambda x: np.linalg.inv(x), r"np\.linalg\.inv can't be compiled .*engine\.md"),
        (lambda x: np.cbrt(x), r"np\.cbrt can't be compiled"),
        (lambda x: x.nonzero(), r"np\.nonzero .*shape depends on the values"),
        (lambda x: np.where(x > 0), r"np\.where .*one argument"),
        (lambda x: np.add(x, 1, out=x), r"np\.add .*out=; assign"),
        (lambda x: np.maximum.reduce(x), r"np\.maximum\.reduce .*np\.max"),
        (lambda x: np.sum(x, where=x > 0), r"np\.sum .*where="),
        (lambda x: np.max(x, 0, None, True), r"np\.max .*by position"),
        (lambda x: np.pad(x, 1, "median"), r"np\.pad .*'median'"),
        (lambda x: np.repeat(x, x.argmax()), r"np\.repeat .*`repeats` can't be a tensor"),
        (lambda x: np.linalg.norm(x, 2), r"np\.linalg\.norm .*ord=2"),
        (lambda x: np.array([x[0, 0], x[0, 1]]), r"np\.stack.*: np\.array\(\[x\[0, 0\], x\[0, 1\]\]\)$"),
        (lambda x: np.linalg.norm([x[0], x[1]]), r"np\.stack.*: np\.linalg\.norm"),
        (lambda x: 1 + math.sin(x[0, 0]), r"np\.sin.*: math\.sin\(x\[0, 0\]\)$"),
        (lambda x: K[x.argmin()], r"Tensor\(array\)\[index\]"),
        (lambda x: max(x[0, 0], 0), r"np\.maximum.*: max\("),
        (lambda x: operator.setitem(x, x > 0, x[0]), "bool tensor can't index"),
    ],
)
def test_the_rest_is_refused_under_jit_by_name_and_line(function, message):
    with pytest.raises(TypeError, match=message) as caught:
        jit(function).show("trace", X)
    assert f"test_numpy.py, line {function.__code__.co_firstlineno}" in str(caught.value)


def test_eagerly_the_rest_is_numpys_own():
    x = Tensor(X)
    assert type(np.unique(x)) is type(np.pad(x, 1, "median")) is type(np.where(x > 0, "a", "b")) is np.ndarray
    assert np.allclose(Tensor(X, True), X) is np.array_equal(x, X) is True
    assert np.sum(x, where=x > 0) == X[X > 0].sum()
    total = np.zeros((3, 4))
    total += x
    assert type(total) is np.ndarray and np.array_equal(total, X)


@pytest.mark.parametrize(
    "function",
    [
        np.cbrt,
        np.linalg.svd,
        np.fft.fft,
        np.add.reduce,
        lambda x: np.sum(x, where=X > 0),
        lambda x: np.copyto(np.zeros((3, 4)), x),
        lambda x: np.add.at(np.zeros((3, 4)), [0, 1, 2], x),
    ],
)
def test_a_gradient_is_never_dropped_in_silence(function):
    with pytest.raises(TypeError, match=r"no gradient flows through np\..*detach"):
        function(Tensor(X, True))
    with no_grad():
        function(Tensor(X, True))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.add.at(x, 0, 1),
        lambda x: np.copyto(x, 0),
        lambda x: np.exp(X, out=x),
        lambda x: np.clip(x, 0, 1, x),
    ],
)
def test_a_write_into_a_tensor_is_never_dropped_in_silence(function):
    with pytest.raises(TypeError, match="can't write into a tensor"):
        function(Tensor(X))


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs" / "engine.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(?:np\.)?(?:[\w.]+\.)?(\w+)`", manual))
    assert {function.__name__ for function in numpy_api.FUNCTIONS} - listed == set()


def test_importing_the_engine_does_not_load_them():
    code = "import sys, pocketautograd; sys.exit('pocketautograd.numpy_api' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_copy_drops_no_gradient_unless_it_is_a_new_leaf():
    w = Tensor(3.0, requires_grad=True)
    with pytest.raises(TypeError, match=r"x\.clone\(\).*test_numpy\.py"):
        Tensor(w * w)
    assert Tensor(w * w, requires_grad=True).is_leaf and Tensor(w.detach()).item() == 3


@pytest.mark.parametrize(
    "convert",
    [np.array, np.asarray, lambda x: np.array([x, x]), lambda x: np.sum([x, x]), lambda x: Tensor([x, x])],
)
def test_an_array_is_not_made_of_a_tensor_that_would_lose_its_gradient(convert):
    w = Tensor([1.0, 2.0], requires_grad=True)
    loss = (w * w).sum()
    for x in (w, loss):
        with pytest.raises(TypeError, match=r"np\.stack.*x\.numpy\(\).*test_numpy\.py"):
            convert(x)
    with no_grad():
        assert convert(w).tolist() == convert(w.numpy()).tolist()
    loss.backward()
    assert convert(loss).tolist() == convert(5.0).tolist()


@pytest.mark.filterwarnings("error")
def test_a_float_of_a_tensor_warns_while_it_has_a_gradient_to_lose():
    loss = Tensor(0.0, requires_grad=True) * 2
    with pytest.warns(UserWarning, match=r"np\.exp.*x\.item\(\)") as caught:
        assert math.exp(loss) == 1
    assert caught[0].filename == __file__
    assert (loss.item(), f"{loss:.1f}", float(loss.detach())) == (0, "0.0", 0)
    loss.backward()
    assert float(loss) == 0


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_bits_are_counted_at_every_width(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, limits.max // 3, 0, 1, 100], dtype)
    for count in (np.bitwise_count, jit(lambda x: np.bitwise_count(x))):
        assert count(Tensor(x)).tolist() == np.bitwise_count(x).tolist()
