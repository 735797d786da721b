"""`cond`, `scan` and the layers that came with them, against plain Python and values worked out by hand."""

import numpy as np
import pytest

from pocketautograd import Function, Generator, Tensor, cond, grad, jit, nn, ones, randn, scan, zeros


def test_scan_returns_the_last_carry_and_every_output_with_their_gradients(backend):
    w, xs = Tensor(2.0, requires_grad=True), Tensor([1.0, 2.0, 3.0], requires_grad=True)

    @jit
    def horner(reverse):
        last, ys = scan(
            lambda c, x: ({"v": c["v"] * w + x, "n": c["n"] + 1}, c["v"]), {"v": 0.0, "n": 0}, xs, None, reverse
        )
        return last["v"].detach(), last["n"], ys.detach(), *grad(last["v"], [w, xs])

    assert [x.tolist() for x in horner(False)] == [11, 3, [0, 1, 4], 6, [4, 2, 1]]
    assert [x.tolist() for x in horner(True)] == [17, 3, [8, 3, 0], 14, [1, 2, 4]]


def test_cond_runs_one_branch_and_gives_the_other_zeros(backend):
    a, b, calls = Tensor(3.0, requires_grad=True), Tensor(-1.0, requires_grad=True), zeros(())

    @jit
    def step(flag):
        a.grad = b.grad = None
        cond(flag, lambda k: k * a * a, lambda k: calls.assign(calls + 1) * b.sqrt(), 2.0).backward()

    step(Tensor(True))
    assert (a.grad.item(), b.grad.item(), calls.item()) == (12, 0, 0)


class Doubled(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x + 1)
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


def test_draws_and_custom_gradients_inside_a_scan_are_those_of_its_steps(backend):
    x, rng = ones(4, requires_grad=True), Generator(0)

    @jit
    def run():
        last, noise = scan(lambda c, _: (c * (u := rng.uniform(4)), u), x, length=3)
        return (
            grad(last.sum(), x)[0],
            noise.detach(),
            grad(scan(lambda c, _: (Doubled.apply(c), None), x, length=3)[0].sum(), x)[0],
        )

    gradient, noise, custom = run()
    assert gradient.numpy() == pytest.approx(noise.numpy().prod(axis=0)) and custom.tolist() == [2 * 3 * 5] * 4


def test_what_would_be_wrong_is_refused(backend):
    x, scale = ones((), requires_grad=True), ones(())
    for function, error, message in [
        (lambda: scan(lambda c, _: (c + ones(2), None), x, length=2), TypeError, "same shapes and dtypes"),
        (lambda: scan(lambda c, _: c, x, length=2), TypeError, "returns a pair"),
        (lambda: scan(lambda c, y: (c, y), x, [ones(2), ones(3)]), ValueError, "one length"),
        (
            lambda: scan(lambda c, _: (c * scale.assign(scale + 1), None), x, length=2)[0].backward(),
            RuntimeError,
            "changed",
        ),
    ]:
        with pytest.raises(error, match=message):
            jit(function)()


def test_a_gru_follows_its_equations(backend):
    gru, x, first = nn.GRU(3, 4, 2, batch_first=True, seed=0), randn(2, 5, 3, seed=1), randn(2, 2, 4, seed=2)

    def by_hand():
        steps = list(x.transpose(0, 1))
        for layer, h in enumerate(first):
            w, u, b, c = (
                getattr(gru, f"{kind}_{side}_l{layer}") for kind in ("weight", "bias") for side in ("ih", "hh")
            )
            for t, given in enumerate(steps):
                i, j = given @ w.T + b, h @ u.T + c
                reset, update = (i + j)[:, :4].sigmoid(), (i + j)[:, 4:8].sigmoid()
                steps[t] = h = (1 - update) * (i[:, 8:] + reset * j[:, 8:]).tanh() + update * h
        return steps[2], h

    def with_gradients(middle, last):
        return middle.detach(), last.detach(), *grad((middle * last).sum(), gru.parameters())

    found = jit(lambda: with_gradients((result := gru(x, first))[0][:, 2], result[1][1]))()
    for ours, expected in zip(found, with_gradients(*by_hand()), strict=True):
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), 1e-4, 1e-6)


def test_dropout_keeps_the_mean_and_is_off_in_eval(backend):
    layer = nn.Dropout(0.75, seed=0)
    run = jit(lambda: layer(ones(4000)))
    first, second = run().numpy(), run().numpy()
    assert set(first) == {0, 4} and abs(first.mean() - 1) < 0.1 and (first != second).any()
    layer.eval()
    assert set(run().numpy()) == {1}


def test_image_layers_shapes_ties_and_mistakes():
    model = nn.Sequential(nn.Conv2d(3, 4, 2, padding="same"), nn.MaxPool2d(2), nn.Flatten())
    assert model(ones((5, 3, 7, 9))).shape == (5, 4 * 3 * 4) and model[0](ones((3, 7, 9))).shape == (4, 7, 9)
    x = ones((1, 2, 2), requires_grad=True)
    assert grad(nn.MaxPool2d(2)(x).sum(), x)[0].tolist() == [[[1, 0], [0, 0]]]
    for image, message in [(ones((5, 7, 9, 3)), r"needs \[n, 3, height, width\]"), (ones((3, 2, 9)), "doesn't fit")]:
        with pytest.raises(ValueError, match=message):
            nn.Conv2d(3, 4, 3)(image)


def test_the_order_of_a_dicts_keys_makes_no_difference(backend):
    def swap(carry, _):
        return cond(carry["a"] > 1, lambda: {"b": carry["a"], "a": carry["b"]}, lambda: carry), None

    last = jit(lambda x: scan(swap, {"a": x, "b": x - 2}, length=3)[0])(Tensor(3.0))
    assert (last["a"].item(), last["b"].item()) == (1, 3)
