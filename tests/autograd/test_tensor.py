"""Values, dtypes, indexing and writes, with NumPy as the judge."""

import copy
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import pocketautograd as pa
from pocketautograd import Setting, Tensor, jit

CUBE = np.arange(24.0).reshape(2, 3, 4)


def check_key(key):
    tensor, expected = Tensor(CUBE), CUBE.copy()
    assert_array_equal(tensor[key].numpy(), expected[key], strict=True)
    tensor[key] = expected[key] = -expected[key]
    assert_array_equal(tensor.numpy(), expected)


@settings(max_examples=100)
@given(arrays.basic_indices(CUBE.shape, allow_newaxis=True))
def test_slices_read_and_write_as_in_numpy(key):
    check_key(key)


@settings(max_examples=100)
@given(st.tuples(*[st.sampled_from([0, -1, slice(None), slice(None, None, -2), [1, 0], [[0], [-1]]])] * 3))
def test_integer_arrays_read_and_write_as_in_numpy(key):
    check_key(key)


def test_masks_read_and_write_as_in_numpy():
    check_key(CUBE % 5 == 0)
    check_key((..., np.array([True, False, True, False])))


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: Tensor([1.5]), "float32"),
        (lambda: Tensor(np.ones(2)), "float64"),
        (lambda: Tensor([1]), "int64"),
        (lambda: Tensor([1], requires_grad=True), "float32"),
        (lambda: Tensor([1]) / 2, "float32"),
        (lambda: Tensor([1]) * Tensor([1.0]), "float32"),
        (lambda: Tensor([1], dtype="uint8") + 1, "uint8"),
        (lambda: Tensor([True]) + 1, "int64"),
        (lambda: Tensor([True]).sum(), "int64"),
        (lambda: Tensor([1.0]) * Setting(2), "float32"),
        (lambda: pa.where([True], Setting(2), Tensor([1.0])), "float32"),
        (lambda: pa.where([True], Tensor([1]), 0.5), "float32"),
        (lambda: Tensor([1.0]) + Tensor(np.ones(1)), "float64"),
    ],
)
def test_dtypes(make, dtype):
    assert make().dtype == dtype


def test_operations_without_gradients(backend):
    values = np.array([[3, -1, 3], [0, 2, -4]])
    comparisons = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt

    def everything(x):
        found = [compare(x, x[:, :1]) for compare in comparisons]
        found += [x.argmax(1), x.argmin(0), x.argmax(), x.any(0), x.all(1), x // 2, x % 3, x & 6, x << 2, x**3]
        return [*found, np.sign(x), x.cumsum()]

    for result, expected in zip(jit(everything)(values), everything(values), strict=True):
        assert_array_equal(result.numpy(), expected, strict=True)


def test_results_are_values_not_views():
    source = np.zeros(4, np.float32)
    x = Tensor(source).assign(1)
    results = [x[:2], x.reshape(2, 2), x.T, x.detach(), x.clone(), x**1, +x, x.broadcast_to(4), copy.deepcopy(x)]
    x += 1
    assert all((result == 1).all() for result in results)
    for result in results:
        result += 5
    assert (x.tolist(), source.tolist()) == ([2] * 4, [0] * 4)


def test_the_usual_ways_to_update_a_parameter():
    p = Tensor([1.0], requires_grad=True)
    (p * 2).sum().backward()
    with pa.no_grad():
        p -= 0.25 * p.grad
    p.data -= 0.25 * p.grad
    p.data -= 0.25 * p.grad.data
    p.grad.zero_()
    assert (p.item(), p.grad.item(), p.is_leaf, p.requires_grad) == (-0.5, 0, True, True)


def test_pytorchs_spellings():
    x = Tensor(CUBE)
    assert_array_equal(x.sum(dim=1, keepdim=True), CUBE.sum(1, keepdims=True), strict=True)
    assert_array_equal(x.clamp(min=2, max=5), CUBE.clip(2, 5))
    assert_array_equal(x.transpose(0, 1), CUBE.swapaxes(0, 1))
    assert_array_equal(x.permute(2, 0, 1).flatten(1), CUBE.transpose(2, 0, 1).reshape(4, 6))
    assert_array_equal(x.mT.masked_fill(CUBE.mT > 3, 0), np.where(CUBE > 3, 0, CUBE).mT)
    assert x[:, :1].expand(-1, 5, -1).shape == (2, 5, 4)
    assert pa.stack([x, x], dim=1).view(2, -1).shape == (2, 24)
    assert (x.numel(), x.dim(), x.float().dtype, x.long().dtype) == (24, 3, "float32", "int64")


def test_pytorchs_keywords_are_refused_where_the_result_would_differ():
    with pytest.raises(TypeError, match="only the values, and argmax the positions"):
        Tensor(CUBE).max(dim=0)
    with pytest.raises(TypeError, match="ddof=1"):
        Tensor(CUBE).var(dim=0)
    assert Tensor(CUBE).var(ddof=1).item() == pytest.approx(CUBE.var(ddof=1))


def test_manual_seed_repeats_random_starts():
    def draws():
        pa.manual_seed(3)
        return [pa.randn(2, 3).tolist(), pa.rand((2,)).tolist(), pa.nn.Linear(2, 2).weight.tolist()]

    assert draws() == draws()
    assert pa.randn(2).tolist() != pa.randn(2).tolist()


def test_randn_is_not_frozen_into_compiled_code(monkeypatch):
    monkeypatch.setenv("POCKETRL_JIT", "1")
    with pytest.raises(RuntimeError, match="Generator"):
        jit(lambda: pa.randn(2))()


def test_writing_through_a_slice_is_refused_rather_than_lost():
    x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(RuntimeError, match=r"x\[i, j\]"):
        x[0][1] = 9
    x[0] += 1
    row = x[1].clone()
    row[0] = 9
    assert (x.tolist(), row.tolist()) == ([[2, 3], [3, 4]], [9, 4])


def test_zeroing_a_slice_is_refused_rather_than_lost():
    x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(RuntimeError, match="a slice is a copy"):
        x[0].zero_()
    assert x.zero_().tolist() == [[0, 0], [0, 0]]
