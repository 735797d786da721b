import gc
import math

import numpy as np
import pytest

from pocketautograd import Value, no_grad, scalar


def test_the_worked_example():
    x, w, b = Value(2), Value(3), Value(1)
    loss = (w * x + b - 10) ** 2
    loss.backward()
    assert (loss.data, w.grad, x.grad, b.grad) == (9, -12, -18, -6)
    assert type(loss.data) is type(w.grad) is float


UNARY = {name: getattr(math, name) for name in ("tanh", "exp", "log", "sqrt", "sin", "cos", "tan")}
UNARY |= {"relu": lambda x: max(x, 0), "leaky_relu": lambda x: max(x, x / 100), "abs": abs}
UNARY |= {"sigmoid": lambda x: 1 / (1 + math.exp(-x))}


@pytest.mark.parametrize("name", UNARY)
def test_functions_and_their_slopes(name):
    for at in (0.7,) if name in ("log", "sqrt") else (0.7, -1.2):
        x, f = Value(at), UNARY[name]
        y = getattr(x, name)()
        y.backward()
        assert y.data == pytest.approx(f(at))
        assert x.grad == pytest.approx((f(at + 1e-6) - f(at - 1e-6)) / 2e-6, abs=1e-6)


def test_operators_on_either_side():
    def f(a, b):
        return (a**b - b / a + 2**a) * (3 - b) + 1 / -a + (1 + a) * 2 * (b - 1) / 4

    a, b = Value(1.5), Value(-0.4)
    y = f(a, b)
    y.backward()
    assert y.data == pytest.approx(f(1.5, -0.4))
    assert a.grad == pytest.approx((f(1.5 + 1e-6, -0.4) - f(1.5 - 1e-6, -0.4)) / 2e-6)
    assert b.grad == pytest.approx((f(1.5, -0.4 + 1e-6) - f(1.5, -0.4 - 1e-6)) / 2e-6)


def test_a_long_chain_is_walked_and_freed_without_recursion_or_the_collector():
    gc.collect()
    y = x = Value(0)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad == 1
    assert gc.collect() == 0


def test_a_value_used_twice_gets_both_shares():
    x = Value(3)
    y = x * x
    (y + y).backward()
    assert (x.grad, y.grad) == (12, 2)


def test_a_second_backward_adds_only_to_the_leaves():
    x = Value(1)
    z = (2 * x) * 3
    z.backward()
    z.backward()
    assert x.grad == 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("base", "exponent", "value", "slope"),
    [(-3, 2, 9, -6), (0, 0, 1, 0), (-3, 0.5, math.nan, math.nan), (0, -1, math.inf, -math.inf)],
)
def test_awkward_powers(base, exponent, value, slope):
    x = Value(base)
    y = x**exponent
    y.backward()
    np.testing.assert_equal((y.data, x.grad), (value, slope))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("at", [-1000, 1000])
def test_saturated_functions_stay_finite(at):
    x = Value(at)
    y = x.sigmoid() + x.tanh()
    y.backward()
    assert (y.data, x.grad) == (2 if at > 0 else -1, 0)


def test_a_closed_relu_stops_an_infinite_gradient():
    x = Value(-1)
    x.relu().sqrt().backward()
    assert x.grad == 0


def test_numpy_numbers_on_the_left_are_tracked():
    x = Value(2)
    y = np.float32(3) * x + np.dot(np.array([1.0, 4.0]), [x, x])
    y.backward()
    assert (y.data, x.grad) == (16, 8)


@pytest.mark.parametrize("f", [lambda w: w * 3, lambda w: w.sin()])
def test_a_weight_changed_before_backward_is_an_error(f):
    w = Value(2)
    y = f(w)
    w.data = 5.0
    with pytest.raises(RuntimeError, match=r"changed from 2\.0 to 5\.0"):
        y.backward()


def test_no_grad_records_nothing():
    with no_grad():
        assert (Value(1) * 2).tanh().parents == ()


@pytest.mark.parametrize("seed", range(5))
def test_a_small_network_fits_four_samples(seed):
    xs, ys = [[2, 3, -1], [3, -1, 0.5], [0.5, 1, 1], [1, 1, -1]], [1, -1, -1, 1]
    model = scalar.MLP(3, [4, 4, 1], seed=seed)
    optimizer = scalar.SGD(model.parameters(), lr=0.05)
    assert len(model.parameters()) == 41
    for _ in range(100):
        loss = scalar.mse([model(x) for x in xs], ys)
        model.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss.data < 0.01


def test_scalar_losses():
    assert scalar.mse([Value(1), Value(4)], [0, 1]).data == 5
    assert scalar.hinge([Value(0.5), Value(3), Value(0.5)], [1, 1, -1]).data == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="2 predictions, 1 targets"):
        scalar.mse([Value(1), Value(4)], [0])
    with pytest.raises(ValueError, match="takes 3 inputs; got 2"):
        scalar.Neuron(3)([1, 2])


@pytest.mark.parametrize("convert", [math.exp, float, Value, lambda x: np.array([x], float)])
def test_a_value_does_not_lose_its_gradient_by_turning_into_a_float(convert):
    y = Value(2) * 3
    with pytest.raises(TypeError, match=r"x\.exp\(\).*x\.data"):
        convert(y)
    with no_grad():
        assert float(y) == 6
    assert (max(y, Value(1)), y >= 6, Value(1) < y, f"{y:.1f}") == (y, True, True, "6.0")


def test_the_maximum_of_a_value_and_no_number_is_an_error():
    assert (Value(1).maximum(2).data, Value(1).minimum(Value(2)).data) == (2, 1)
    with pytest.raises(TypeError, match="not a list"):
        Value(1).maximum([2])
