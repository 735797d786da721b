import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pocketautograd import Tensor, jit, loop, nn, ones, optim
from pocketautograd.optim import lr_scheduler

START = [np.array([[1.0, -2.0], [0.5, 3.0]]), np.array(0.7)]


def textbook_adam(w, steps, lr=0.1, decay=0.0, shrink=0.0):
    """Algorithm 1 of Kingma and Ba, on the loss sum(w**3)."""
    m = v = 0
    for t in range(1, steps + 1):
        g = 3 * w**2 + decay * w
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        w = w - lr * shrink * w - lr * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return w


def textbook_sgd(w, steps, momentum=0.0, decay=0.0, nesterov=False):
    v = 0
    for _ in range(steps):
        g = 3 * w**2 + decay * w
        v = momentum * v + g
        w = w - 0.01 * (g + momentum * v if nesterov else v)
    return w


def stepper(make):
    parameters = [Tensor(w, requires_grad=True) for w in START]
    optimizer = make(parameters)

    def step(count=2):
        optimizer.zero_grad()
        sum((p**3).sum() for p in parameters[:count]).backward()
        optimizer.step()

    return optimizer, step


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda p: optim.SGD(p, 0.01), textbook_sgd),
        (lambda p: optim.SGD(p, 0.01, 0.9, weight_decay=0.5), lambda w, n: textbook_sgd(w, n, 0.9, 0.5)),
        (lambda p: optim.SGD(p, 0.01, 0.9, nesterov=True), lambda w, n: textbook_sgd(w, n, 0.9, nesterov=True)),
        (lambda p: optim.Adam(p, 0.1), textbook_adam),
        (lambda p: optim.Adam(p, 0.1, weight_decay=0.5), lambda w, n: textbook_adam(w, n, decay=0.5)),
        (lambda p: optim.AdamW(p, 0.1, weight_decay=0.5), lambda w, n: textbook_adam(w, n, shrink=0.5)),
    ],
)
def test_steps_follow_the_published_formulas(backend, make, expected):
    optimizer, step = stepper(make)
    jit(lambda: loop(5, lambda _: step()))()
    for parameter, w in zip(optimizer.parameters, START, strict=True):
        assert_allclose(parameter.numpy(), expected(w, 5), rtol=1e-10)


def test_a_parameter_without_a_gradient_waits_for_its_next_one(backend):
    optimizer, step = stepper(lambda p: optim.AdamW(p, 0.1, weight_decay=0.5))
    step = jit(step)
    for count in 2, 1, 1, 1, 2:
        step(count)
    for parameter, w, steps in zip(optimizer.parameters, START, (5, 2), strict=True):
        assert_allclose(parameter.numpy(), textbook_adam(w, steps, shrink=0.5), rtol=1e-10)


def test_a_restored_or_copied_optimiser_continues_alike():
    original, step = stepper(lambda p: optim.Adam(p, 0.1))
    step()
    step(1)
    twin = copy.deepcopy(original)
    restored = optim.Adam(copy.deepcopy(original.parameters))
    restored.load_state_dict({name: tensor.numpy() for name, tensor in original.state_dict().items()})
    for optimizer in original, twin, restored:
        for parameter in optimizer.parameters:
            parameter.grad = 1.0
        optimizer.step()
        assert [p.tolist() for p in optimizer.parameters] == [p.tolist() for p in original.parameters]


@pytest.mark.parametrize("make", [lambda p: optim.Adam(p, betas=(0.6, 0.7)), lambda p: optim.SGD(p, momentum=0.6)])
def test_idle_moments_never_become_denormal(backend, make):
    w = ones(2, requires_grad=True)
    optimizer = make([w])

    @jit
    def step(gradient):
        w.grad = gradient
        optimizer.step()

    for gradient in [1.0] + [0.0] * 330:
        step(gradient)
        for tensor in optimizer.state_dict().values():
            values = tensor.numpy()
            assert ((values == 0) | (abs(values) >= np.finfo(np.float32).tiny)).all()


def test_clipping_scales_all_gradients_alike(backend):
    a, b, unused = (ones(1, requires_grad=True) for _ in range(3))

    @jit
    def clipped(limit):
        a.grad, b.grad = 3.0, 4.0
        return optim.clip_grad_norm([a, b, unused], limit), a.grad, b.grad

    assert [x.item() for x in clipped(1.0)] == pytest.approx([5, 0.6, 0.8])
    assert [x.item() for x in clipped(10.0)] == [5, 3, 4]


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda o: lr_scheduler.StepLR(o, 2, 0.5), [2, 2, 1, 1, 0.5]),
        (lambda o: lr_scheduler.ExponentialLR(o, 0.5), [2, 1, 0.5, 0.25, 0.125]),
        (lambda o: lr_scheduler.LinearLR(o, 1, 0.25, 3), [2, 1.5, 1, 0.5, 0.5]),
        (lambda o: lr_scheduler.CosineAnnealingLR(o, 3, 1), [2, 1.75, 1.25, 1, 1.25]),
        (lambda o: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + step)), [2, 1, 2 / 3, 0.5, 0.4]),
    ],
)
def test_schedules_set_the_rate_of_each_step(backend, make, rates):
    w = Tensor(0.0, requires_grad=True)
    optimizer = optim.SGD([w], lr=2)
    schedule = make(optimizer)

    @jit
    def step():
        w.assign(0)
        w.grad = -1.0
        optimizer.step()
        schedule.step()
        return w.detach()

    assert [step().item() for _ in rates] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: optim.Adam([]), ValueError, "no parameters"),
        (lambda: optim.Adam(nn.Linear(1, 1)), TypeError, r"model.parameters\(\); got a Linear"),
        (lambda: optim.Adam([ones(1, requires_grad=True) * 2]), ValueError, "computed tensor"),
        (lambda: optim.SGD([ones(1)], lr=math.nan), ValueError, "lr .* got nan"),
        (lambda: optim.Adam([ones(1)], betas=(0.9, 1)), ValueError, r"betas\[1\] .* got 1"),
        (lambda: optim.clip_grad_norm([], -1), ValueError, "got -1"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def rates_under(schedules, optimizer, steps):
    step = jit(lambda: [schedule.step() for schedule in schedules].clear())
    return [step() or optimizer.lr.item() for _ in range(steps)]


def test_schedules_chain_as_in_pytorch(backend):
    optimizer = optim.SGD([ones(1)], lr=1)
    both = [lr_scheduler.ExponentialLR(optimizer, 0.9), lr_scheduler.StepLR(optimizer, 2, 0.1)]
    assert rates_under(both, optimizer, 4) == pytest.approx([0.9, 0.081, 0.0729, 0.006561])
    optimizer.lr = 2.0
    assert rates_under(both, optimizer, 1) == pytest.approx([1.8])


def test_a_schedules_attributes_can_be_changed(backend):
    schedule = lr_scheduler.ExponentialLR(optimizer := optim.SGD([ones(1)], lr=1), 0.5)
    step = jit(schedule.step)
    step()
    schedule.gamma = 0.1
    step()
    assert float(optimizer.lr) == pytest.approx(0.05)


@pytest.mark.parametrize("start", [0.25, 0])
def test_a_warm_up_and_then_a_cosine(backend, start):
    optimizer = optim.SGD([ones(1)], lr=1)
    warm, cosine = lr_scheduler.LinearLR(optimizer, start, 1, 1), lr_scheduler.CosineAnnealingLR(optimizer, 2)
    assert optimizer.lr.item() == start
    assert rates_under([warm], optimizer, 2) + rates_under([cosine], optimizer, 3) == pytest.approx([1, 1, 0.5, 0, 0.5])


def test_pytorchs_keyword_for_a_lambda_and_momentum_set_later(backend):
    w = Tensor(0.0, requires_grad=True)
    optimizer = optim.SGD([w], lr=2)
    lr_scheduler.LambdaLR(optimizer, lr_lambda=lambda steps: 0.5)
    step = jit(lambda: setattr(w, "grad", -1.0) or optimizer.step())
    step()
    optimizer.momentum = 0.5
    step()
    step()
    assert w.item() == 1 + 1 + 1.5
