"""The backward pass over tensors, and the mistakes that it must not let through."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pocketautograd import Tensor, enable_grad, grad, jit, nn, no_grad, ones, optim, set_grad_enabled, stack, where


def leaf(data):
    return Tensor(data, requires_grad=True)


def run(function, *data):
    """`function`'s result on new leaves, then their gradients from its sum, under `jit`."""
    leaves = [leaf(values) for values in data]

    @jit
    def both(*xs):
        y = function(*xs)
        y.sum().backward()
        return y

    return [both(*leaves).numpy(), *[x.grad.numpy() for x in leaves]]


def test_a_long_chain_is_walked_and_dropped_without_recursion():
    y = x = leaf(0.0)
    for _ in range(100_000):
        y = y + 1
    y.backward(retain_graph=True)
    del y
    assert x.grad.item() == 1


def test_a_long_stack_hands_each_part_its_gradient():
    parts = [leaf(0.0) for _ in range(5000)]
    stack(parts).backward(np.arange(5000))
    assert [part.grad.item() for part in parts] == list(range(5000))


def test_a_tensor_used_twice_gets_both_shares(backend):
    assert run(lambda x: (y := x * x) + y, 3.0)[1] == 12


def test_backward_twice_needs_the_graph_retained(backend):
    @jit
    def twice(x, retain):
        z = (2 * x) * 3
        z.backward(retain_graph=retain)
        z.backward()

    x = leaf(1.0)
    twice(x, True)
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="retain_graph"):
        twice(leaf(1.0), False)


def test_gradients_keep_their_operands_shapes(backend):
    _, da, db = run(lambda a, b: a * b, np.ones((3, 1)), np.ones((1, 5)))
    assert_array_equal(da, np.full((3, 1), 5.0), strict=True)
    assert_array_equal(db, np.full((1, 5), 3.0), strict=True)


def test_repeated_indexes_add_up(backend):
    assert run(lambda x: x[[2, 2, 0]], [5.0, 6.0, 7.0])[1].tolist() == [1, 0, 2]


def test_numpy_on_the_left_is_tracked_and_a_scalar_does_not_widen(backend):
    row = np.array([1, 2], np.float32)
    y, dx = run(lambda x: np.float64(2) * x + row * x + row @ x - np.int64(1) / x + (np.float64(1) < x), [1.0, 2.0])
    assert y.dtype == np.float32
    assert (y.tolist(), dx.tolist()) == ([7, 13.5], [6, 8.25])


def test_numpy_functions_keep_the_gradient_or_refuse():
    assert run(lambda x: np.maximum(np.exp(x), 0.5), [0.0, -5.0])[1].tolist() == [1, 0]
    with pytest.raises(TypeError, match=r"no gradient flows through np\.cbrt"):
        np.cbrt(leaf(1.0))
    with pytest.raises(TypeError, match=r"no gradient flows through np\.convolve"):
        np.convolve(leaf([1.0]), [2.0])
    assert np.arctan(Tensor(0.0)) == np.sum(Tensor([0.0])) == np.argmax(leaf([1.0])) == 0
    assert np.allclose(leaf([1.0]), 1)
    assert run(lambda x: np.mean(np.where(x > 1, np.clip(x, 0, 3), np.stack([0.0, x[0]]))), [0.0, 2.0])[1].tolist() == [
        0,
        0.5,
    ]


def test_lengths_of_zero_have_no_slope(backend):
    assert run(lambda x: x.std() + x.norm(), [0.0, 0.0])[1].tolist() == [0, 0]


def test_awkward_powers(backend):
    bases = [-3.0, 0.0, -3.0]
    y, dx, _ = run(lambda x, p: x**p, bases, [2.0, 0.0, 0.5])
    assert_array_equal([y, dx], [[9, 1, np.nan], [-6, 0, np.nan]])
    assert_array_equal(run(lambda x: x[0] ** 2 + x[1] ** 0 + x[2] ** 0.5, bases)[1], [-6, 0, np.nan])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "sigmoid", "tanh", "softplus", "logsumexp"])
def test_huge_inputs_give_finite_values_and_gradients(backend, name):
    assert all(np.isfinite(part).all() for part in run(lambda x: getattr(x, name)() * x, [-1000.0, 0.0, 1000.0]))


def test_a_weight_assigned_before_backward_is_an_error(backend):
    w = leaf([1.0, 2.0])

    @jit
    def step(x):
        y = (w * x).sum()
        w.assign(5.0)
        y.backward()

    with pytest.raises(RuntimeError, match="changed after mul used it"):
        step(leaf([3.0, 4.0]))


def test_ties_share_the_gradient(backend):
    assert run(lambda x: x.max() + x.maximum(2.0).sum(), [2.0, 2.0, 1.0])[1].tolist() == [1, 1, 0]


def test_large_masks_choose_exactly_what_small_ones_do():
    values = np.resize(np.array([np.nan, np.inf, -0.0, -2.5, 1e-40], np.float32), 1000)
    mask = np.arange(1000) % 3 == 0
    for a, b in (values, 0.0), (0.0, values), (values, -0.0), (np.float32(3), 0.0):
        assert where(mask, a, b).numpy().tobytes() == np.where(mask, a, b).astype(np.float32).tobytes()


def test_gradients_accumulate_until_zeroed(backend):
    x, step = leaf([1.0, 2.0]), jit(lambda x: (x * x).backward(Tensor([1.0, 10.0])))
    step(x)
    step(x)
    assert x.grad.tolist() == [4, 80]
    x.zero_grad()
    assert x.grad is None


def test_grad_to_any_order_leaves_the_grad_attribute_alone(backend):
    @jit
    def fourth(x):
        y = x**5
        for _ in range(4):
            (y,) = grad(y, [x], create_graph=True)
        return y

    x = leaf(2.0)
    assert fourth(x).item() == 240
    assert x.grad is None


def test_backward_can_build_a_graph_and_pick_its_inputs():
    x, other = leaf(3.0), leaf(2.0)
    (x**3 * other).backward(create_graph=True, inputs=[x])
    assert other.grad is None
    assert [g.item() for g in grad(x.grad, [x, other])] == [36, 27]


def test_leaves_detach_and_modes():
    x = leaf(1.0)
    assert (x.is_leaf, (x * 2).is_leaf, (x * 2).detach().requires_grad) == (True, False, False)
    with no_grad():
        assert not (x * 2).requires_grad
        with enable_grad():
            assert (x * 2).requires_grad
    with set_grad_enabled(False):
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        assert (elsewhere, (x * 2).requires_grad) == ([True], False)
    assert not no_grad()(lambda: x * 2)().requires_grad
    assert (x * 2).requires_grad


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: leaf([1.0, 2.0]).backward(), RuntimeError, r"needs a scalar, not shape \(2,\)"),
        (lambda: Tensor(1.0).backward(), RuntimeError, "requires_grad=True"),
        (lambda: leaf([1.0, 2.0]).backward([1.0]), ValueError, r"shape \(1,\)"),
        (lambda: leaf(np.arange(3)), TypeError, "only float tensors"),
        (lambda: leaf(1.0).__isub__(1), RuntimeError, "no_grad"),
        (lambda: (leaf([1.0]) * 2).assign(0), RuntimeError, "can't be changed"),
        (lambda: ones(1).__setitem__(0, leaf(1.0)), RuntimeError, "no gradient flows"),
        (lambda: ones((2, 3)) @ ones((2, 3)), ValueError, r"\(2, 3\) and \(2, 3\)"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_hooks_see_the_whole_gradient_and_may_replace_it(backend):
    def hooked(x):
        y = x * 2
        y.register_hook(lambda g: g.clip(-5, 5))
        y.register_hook(lambda g: g * 100).remove()
        return y * y

    assert run(hooked, [1.0, 4.0])[1].tolist() == [8, 10]


def test_a_hook_on_a_parameter_takes_effect_and_can_be_removed(backend):
    w = leaf(1.0)

    @jit
    def step():
        w.zero_grad()
        (w * 3).backward()

    step()
    hook = w.register_hook(lambda g: -g)
    step()
    assert w.grad.item() == -3
    hook.remove()
    step()
    assert w.grad.item() == 3


def test_a_hook_that_writes_in_place_spoils_no_other_gradient():
    a, b = leaf([1.0]), leaf([1.0])
    a.register_hook(lambda g: g.zero_())
    (a + b).sum().backward()
    assert (a.grad.item(), b.grad.item()) == (0, 1)


def test_retain_grad_keeps_a_computed_tensors_gradient():
    y = leaf(3.0) * 2
    y.retain_grad()
    (y * y).backward()
    assert y.grad.item() == 12


def test_a_training_step_leaves_nothing_for_the_garbage_collector():
    model = nn.MLP(3, [4, 1], "tanh", seed=0)
    optimizer = optim.Adam(model.parameters())
    gc.collect()
    gc.disable()
    try:
        loss = nn.mse(model(ones((2, 3))), ones((2, 1)))
        loss.backward(retain_graph=True)
        optimizer.step()
        origin = weakref.ref(loss.grad_fn)
        del loss
        assert origin() is None
        assert gc.collect() == 0
    finally:
        gc.enable()
