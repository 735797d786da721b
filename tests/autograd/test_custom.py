import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pocketautograd import Function, Generator, GradcheckError, Tensor, checkpoint, grad, gradcheck, jit, nn, randn


def leaf(data):
    return Tensor(np.array(data, float), requires_grad=True)


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


class Polar(Function):
    """Several arguments and results, not all of them float tensors."""

    @staticmethod
    def forward(ctx, radius, angle, scale):
        ctx.save_for_backward(radius, angle)
        ctx.scale = scale
        return scale * radius * angle.cos(), angle > 0, scale * radius * angle.sin()

    @staticmethod
    def backward(ctx, gx, _, gy):
        radius, angle = ctx.saved_tensors
        outward = ctx.scale * (gx * angle.cos() + gy * angle.sin()) if ctx.needs_input_grad[0] else None
        return outward, ctx.scale * radius * (gy * angle.cos() - gx * angle.sin()), None


def returning(gradients):
    class Identity(Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, g: gradients(g))

    return Identity.apply


def test_functions_pass_gradcheck_to_second_order():
    assert gradcheck(Exp.apply, leaf([0.5, -1]), order=2)
    assert gradcheck(Polar.apply, [leaf(2), leaf([0.3, -1]), 3.0], order=2)


def test_a_functions_own_gradient_is_the_one_used(backend):
    x = leaf([1, 2])
    jit(lambda x: (returning(lambda g: -3 * g)(x) + Polar.apply(Tensor(2.0), x, 1.0)[2]).sum().backward())(x)
    assert_allclose(x.grad.numpy(), -3 + 2 * np.cos([1, 2]))


def test_backward_is_told_what_is_needed_and_may_use_numpy():
    class Scale(Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.b = b.numpy()
            return a.numpy() * ctx.b

        @staticmethod
        def backward(ctx, g):
            assert ctx.needs_input_grad == (True, False)
            return g.numpy() * ctx.b, None

    assert grad(Scale.apply(a := leaf(2), Tensor(5.0)), a)[0].item() == 5


@pytest.mark.parametrize(
    ("gradients", "message"),
    [(lambda g: (g, g), "each of forward's 1 arguments; it returned 2"), (lambda g: g[:1], r"shape \(1,\).*\(2,\)")],
)
def test_a_backward_that_does_not_fit_is_named(gradients, message):
    with pytest.raises(RuntimeError, match=f"Identity.backward.*{message}"):
        returning(gradients)(leaf([1, 2])).sum().backward()


def test_a_saved_tensor_may_not_change():
    x, _, _ = Polar.apply(radius := leaf(1), leaf(1), 1.0)
    radius.assign(2)
    with pytest.raises(RuntimeError, match="changed after Polar"):
        x.backward()


def test_gradcheck_catches_a_wrong_gradient():
    wrong = returning(lambda g: g * np.array([1, 1.1]))
    with pytest.raises(GradcheckError, match=r"order 1: output element 1 by input 0\[1\] is 1.1 from backward, but 1 "):
        gradcheck(wrong, leaf([1, 2]))
    assert not gradcheck(wrong, leaf([1, 2]), raise_exception=False)
    assert not gradcheck(lambda x: x.detach() * 2, leaf(1), raise_exception=False)


def test_gradcheck_catches_what_is_wrong_only_at_second_order():
    cut = returning(lambda g: g.detach())
    assert gradcheck(cut, leaf([1, 2]))
    with pytest.raises(GradcheckError, match="order 2"):
        gradcheck(cut, leaf([1, 2]), order=2)


def test_gradcheck_takes_float32_but_no_check_that_cannot_fail():
    x = Tensor([1.0, 2.0], requires_grad=True)
    assert gradcheck(Tensor.tanh, x, order=3)
    with pytest.raises(ValueError, match="doesn't depend"):
        gradcheck(lambda _: x * 2, x)
    with pytest.raises(ValueError, match="requires_grad"):
        gradcheck(Tensor.tanh, Tensor(1.0))


def test_checkpoint_gives_the_plain_gradients_to_parameters_and_inputs(backend):
    first, second, x = nn.MLP(3, [4, 3], "tanh", seed=0), nn.Linear(3, 2, seed=1), randn(5, 3, seed=2)

    def gradients(through):
        h = through(first, x)
        doubled = 2 * h
        a, b = through(lambda h: (second(h), (h * doubled).sum()), h)
        return grad(a.sum() * b, first.parameters() + second.parameters())

    for result, expected in zip(jit(lambda: gradients(checkpoint))(), gradients(lambda f, x: f(x)), strict=True):
        assert_allclose(result.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)


def test_checkpoints_nest_and_differentiate_twice():
    assert gradcheck(
        lambda x: checkpoint(lambda y: checkpoint(Tensor.sin, y * x) * y, x.exp()), leaf([0.1, 1]), order=2
    )


def test_checkpoint_lets_go_of_what_is_inside():
    inside = []

    def block(x):
        inside.append(weakref.ref(hidden := x.tanh()))
        return hidden * hidden

    gc.disable()
    try:
        y = checkpoint(block, leaf(1))
        assert inside[0]() is None
        y.backward()
        assert [reference() for reference in inside] == [None, None]
    finally:
        gc.enable()


def test_checkpoint_repeats_the_draws_of_a_generator_that_it_is_given(backend):
    rng, twin, x = Generator(0), Generator(0), leaf([1, 1])
    jit(lambda: checkpoint(lambda x, rng: x * rng.uniform(2), x, rng).sum().backward())()
    assert x.grad.tolist() == twin.uniform(2).tolist()
    assert rng.state.item() == twin.state.item()
    with pytest.raises(RuntimeError, match="pass its Generator"):
        jit(lambda: checkpoint(lambda x: x * rng.uniform(2), x).sum().backward())()


def test_checkpoint_runs_a_hook_once():
    x = leaf(1)
    y = x * 1
    for tensor in x, y:
        tensor.register_hook(lambda g: g * 2)
    checkpoint(lambda: x + y).backward()
    assert x.grad.item() == 6
