"""The contract of `jit`: the eager call's results, or an error that says why not."""

import copy
import gc
import random
import threading
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from pocketautograd import Generator, Setting, Tensor, arange, check, grad, jit, loop, nn, no_grad, optim, when, zeros
from pocketautograd.compiler.stages import STAGES

both = pytest.mark.usefixtures("backend")
gamma = 0.5


def parameter(*values):
    return Tensor(list(values), requires_grad=True)


@both
def test_results_are_kept_fed_back_and_never_alias():
    state = Tensor([1.0, 2.0])
    double = jit(lambda x: (x * 2, x, state))
    first, same, held = double(Tensor([1.0, 2.0]))
    second = double(first)[0]
    assert (first.tolist(), second.tolist(), same.tolist()) == ([2, 4], [4, 8], [1, 2])
    state.assign(0)
    assert held.tolist() == [1, 2]


@both
def test_one_tensor_passed_twice_or_also_captured_is_one_variable():
    shared = Tensor([1.0])

    @jit
    def bump(a, b):
        a += 1
        return b + shared

    other = Tensor([10.0])
    assert bump(other, Tensor([5.0])).item() == 6
    assert bump(other, other).item() == 13
    assert bump(shared, other).item() == 14
    assert bump(shared, shared).item() == 6
    assert (other.item(), shared.item()) == (12, 3)


@both
def test_floats_bools_ints_and_learning_rates_take_effect():
    w = parameter(1.0)
    optimizer = optim.SGD([w], lr=0.5)

    @jit
    def step(scale, negate, times=1):
        optimizer.zero_grad()
        (w * (-scale if negate else scale) * times).sum().backward()
        optimizer.step()

    step(1.0, False)
    optimizer.lr = 0.25
    step(2.0, False)
    step(2.0, True, times=4)
    assert w.item() == 2


def test_a_new_float_or_setting_needs_no_new_trace_and_keeps_float32():
    traces, rate = [], Setting(2.0)

    @jit
    def scale(x, factor):
        traces.append(1)
        return x * (1 - factor) * rate

    assert scale(Tensor([1.0]), 0.5).item() == 1
    rate.assign(4)
    result = scale(Tensor([1.0]), np.float64(0.25))
    assert (result.item(), result.dtype, len(traces)) == (3, np.float32, 1)
    assert jit(lambda x, f: x * f)(np.ones(1), 0.1).item() == 0.1


class Scaler:
    def __init__(self, weight):
        self.weight, self.offset = Tensor(weight), 0.0

    @jit
    def apply(self, x):
        return self.shifted(x * self.weight)

    def shifted(self, x):
        return x + self.offset


@both
def test_a_method_uses_its_own_instance():
    first, second, one = Scaler(2.0), Scaler(3.0), Tensor(1.0)
    assert (first.apply(one).item(), second.apply(one).item()) == (2, 3)
    deep, shallow = copy.deepcopy(first), copy.copy(first)
    deep.weight.assign(5)
    shallow.weight = Tensor(7.0)
    first.offset = 0.5
    assert [scaler.apply(one).item() for scaler in (first, deep, shallow)] == [2.5, 5, 7]


def test_a_dropped_instance_is_freed():
    scaler = Scaler(2.0)
    scaler.apply(Tensor(1.0))
    weight = weakref.ref(scaler.weight)
    del scaler
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("read", [bool, float, Tensor.item, Tensor.numpy, np.asarray, lambda x: range(x)])
def test_reading_a_traced_value_names_the_way(read):
    with pytest.raises(TypeError, match=r"where\(.*when\(.*loop\("):
        jit(lambda x: read(x))(Tensor(1))


@both
def test_rebound_names_are_followed(monkeypatch):
    model, config, options = nn.Linear(1, 1, seed=0), SimpleNamespace(bonus=0.0), {"scale": 1.0}

    def forward(x):
        return model(x) * gamma

    predict, x = jit(lambda x: (forward(x) + config.bonus) * options["scale"]), Tensor([[1.0]])
    with no_grad():
        assert predict(x).item() == pytest.approx(model(x).item() * 0.5)
        model = nn.Linear(1, 1, seed=1)
        assert predict(x).item() == pytest.approx(model(x).item() * 0.5)
        monkeypatch.setitem(globals(), "gamma", 0.0)
        assert predict(x).item() == 0
        config.bonus = 2.0
        assert predict(x).item() == 2
        options["scale"] = 3.0
        assert predict(x).item() == 6


@both
def test_a_replaced_weight_deep_in_a_model_is_followed():
    model, x = nn.Sequential(nn.MLP(1, [1], seed=0)), Tensor([[1.0]])
    predict = jit(lambda: model(x))
    before = predict().item()
    model[0].layers[0].bias = model[0].layers[0].bias.detach() + 1
    assert predict().item() == pytest.approx(before + 1)


@both
def test_an_array_or_list_changed_in_place_is_followed():
    table, weights = np.float32([1, 2]), [Tensor(1.0)]
    scaled = jit(lambda x: x * table * weights[0])
    assert scaled(Tensor(1.0)).tolist() == [1, 2]
    table[0] = 5
    assert scaled(Tensor(1.0)).tolist() == [5, 2]
    weights[0] = Tensor(2.0)
    assert scaled(Tensor(1.0)).tolist() == [10, 4]


private = np.random.default_rng(0)


@pytest.mark.parametrize(
    "noisy",
    [
        lambda x: x + np.random.rand(3),
        lambda x: x + np.random.default_rng().random(),
        lambda x: x + random.random(),
        lambda x: x + private.random(),
        lambda x: x + (private.random() < 1e-9),
        lambda x: x + (random.random() < 1e-9),
    ],
)
def test_numpy_randomness_is_caught(noisy):
    with pytest.raises(RuntimeError, match="Generator"):
        jit(noisy)(zeros(3))


def test_rebinding_state_to_a_traced_tensor_is_refused_and_undone():
    holder = SimpleNamespace(count=Tensor(1))

    @jit
    def bump():
        holder.count = holder.count + 1

    with pytest.raises(RuntimeError, match=r"count\.assign"):
        bump()
    assert holder.count.item() == 1


def test_a_python_counter_is_refused_if_results_depend_on_it():
    holder = SimpleNamespace(t=0, tally=0)

    def scaled(x):
        holder.t += 1
        return x * holder.t

    def tallied(x):
        holder.tally += 1
        return x * 2

    with pytest.raises(RuntimeError, match=r"'t' was changed.*t\.assign"):
        jit(scaled)(Tensor(1.0))
    assert (jit(tallied)(Tensor(1.0)).item(), holder.t, holder.tally) == (2, 0, 1)


def test_an_unseeded_generator_made_inside_is_refused():
    with pytest.raises(RuntimeError, match="outside"):
        jit(lambda: Generator().uniform())()


def test_a_tensor_that_escapes_raises():
    kept = []
    jit(lambda x: kept.append(x + 1))(Tensor(1.0))
    with pytest.raises(RuntimeError, match="outside"):
        kept[0] + 1

    def leak(x):
        loop(2, lambda i: kept.append(x + i))
        return kept[-1]

    with pytest.raises(RuntimeError, match="outside"):
        jit(leak)(Tensor(1.0))


@both
def test_what_was_read_before_a_write_keeps_the_old_value():
    v = Tensor(np.arange(40.0))

    @jit
    def shift():
        whole, head, doubled = v.detach(), v[:2], v * 2
        v[1:] = v[:-1]
        loop(2, lambda i: v.assign(v + whole).sum() < 0)
        return whole, head, doubled

    whole, head, doubled = shift()
    assert (whole.tolist(), head.tolist(), doubled.tolist()) == (list(range(40)), [0, 1], list(range(0, 80, 2)))
    assert v.tolist() == [0] + [3 * i - 1 for i in range(1, 40)]


@both
def test_new_shapes_dtypes_and_strided_arrays():
    total = jit(lambda x: (x * 2).sum(0))
    grid = np.arange(24).reshape(4, 6)
    for x in (grid, grid.astype("float32"), grid.T, grid[::2, ::-1], grid[0], Tensor(grid).T):
        np.testing.assert_array_equal(total(x).numpy(), (np.asarray(x) * 2).sum(0))


@both
@pytest.mark.parametrize("index", [4, -5, 2**62, -(2**63)])
def test_an_index_out_of_range_raises_and_writes_nothing(index):
    rows, indices = zeros((4, 2)), np.array([0, index])
    with pytest.raises(IndexError):
        jit(lambda i: rows[i])(indices)
    with pytest.raises(IndexError):
        jit(lambda i: rows.__setitem__(i, 1.0))(indices)
    assert not rows.numpy().any()


@both
def test_the_last_write_to_a_repeated_index_wins_in_any_layout():
    cells = zeros(3)
    jit(lambda places, values: cells.__setitem__(places.T, values.T))(
        np.array([[1, 0], [0, 2]]), np.float32([[1, 2], [3, 4]])
    )
    assert cells.tolist() == [2, 1, 4]


@both
def test_a_failed_check_keeps_earlier_writes_only():
    before, after = zeros(20), zeros(20)

    @jit
    def guarded(x):
        late = after + 1
        before.assign(before + 1)
        check(x > 0, "x must be positive", ArithmeticError)
        after.assign(late)

    guarded(1.0)
    with pytest.raises(ArithmeticError, match="x must be positive"):
        guarded(-1.0)
    assert (before.numpy()[0], after.numpy()[0]) == (2, 1)


@both
def test_loops_count_stop_and_nest():
    @jit
    def count(n):
        total, odd = zeros((), "int64"), Tensor(0)

        def outer(i):
            loop(i, lambda j: total.assign(total + j) < 0)
            when(i % 2 == 1, lambda: odd.assign(odd + 1), lambda: odd.assign(odd * 10))
            return i == 4

        loop(n, outer)
        return total, odd

    assert [[x.item() for x in count(Tensor(n))] for n in (-1, 0, 4, 100)] == [[0, 0], [0, 0], [4, 11], [10, 110]]


def test_a_thousand_updates_are_traced_once():
    w = parameter(0.0)
    optimizer = optim.SGD([w], lr=0.001)

    def update(i):
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    train = jit(lambda n: loop(n, update))
    assert train.show("loops", 1000).count("kernel") == train.show("loops", 1).count("kernel")
    train(1000)
    assert w.item() == pytest.approx(-1, rel=1e-4)


def test_rows_of_a_buffer_are_touched_without_copying_it():
    buffer = zeros((1_000_000, 8))

    def store(i):
        old = buffer[i], buffer[3]
        buffer[i] = 1.0
        return old, buffer[i + arange(2)]

    assert int(jit(store).show("plan", Tensor(5)).split()[-2]) < 1024


@both
def test_gradients_accumulate_across_calls_and_come_back():
    w = parameter(1.0, 2.0)
    accumulate = jit(lambda x: (w * x).sum().backward())
    x = parameter(3.0, 4.0)
    accumulate(x)
    first = w.grad
    accumulate(x)
    accumulate(Tensor([1.0, 1.0]))
    assert (first.tolist(), w.grad.tolist(), x.grad.tolist()) == ([3, 4], [7, 9], [2, 4])
    w.zero_grad()
    accumulate(Tensor([1.0, 1.0]))
    assert w.grad.tolist() == [1, 1]


@both
def test_freezing_a_parameter_takes_effect():
    a, b = parameter(1.0), parameter(1.0)
    optimizer = optim.SGD([a, b], lr=0.5)

    @jit
    def step():
        optimizer.zero_grad()
        (a + b).sum().backward()
        optimizer.step()

    step()
    b.requires_grad = False
    step()
    assert (a.item(), b.item()) == (0, 0.5)


@both
def test_a_compiled_write_between_forward_and_backward_is_noticed():
    w = parameter(2.0)
    loss = (w * w).sum()
    jit(lambda: (w.assign(5.0), None)[1]).bind()()
    with pytest.raises(RuntimeError, match="changed"):
        loss.backward()


def test_no_gradient_crosses_an_edge_in_silence():
    w = parameter(2.0)
    square = jit(lambda x: (x * x).sum())
    for differentiate in (lambda: (square(w) + w.sum()).backward(), lambda: grad(square(w * 2), [w])):
        with pytest.raises(RuntimeError, match="jit"):
            differentiate()
    with pytest.raises(RuntimeError, match="jit"):
        jit(lambda x: x.sum().backward())(w * 2)
    with pytest.raises(RuntimeError, match="zero_grad"):
        jit(lambda: loop(3, lambda i: w.sum().backward()))()
    with pytest.raises(RuntimeError, match="zero_grad"):
        jit(lambda: w.sum().backward()).bind()


@pytest.mark.parametrize("repeat", [lambda body: loop(2, lambda i: body()), lambda body: when(Tensor(True), body)])
def test_a_gradient_left_in_a_compiled_body_is_not_taken_for_none(repeat):
    w, passed = parameter(2.0), parameter(3.0)
    optimizer = optim.SGD([w], lr=0.25)

    def differentiate(x):
        w.grad = x.grad = None
        (w * x).sum().backward()

    compiled = jit(lambda x: repeat(lambda: differentiate(x)))
    compiled(passed)
    compiled(passed)
    for use in (lambda: passed.grad, optimizer.step, jit(optimizer.step), w.sum().backward):
        with pytest.raises(RuntimeError, match="doesn't outlive"):
            use()
    optimizer.zero_grad()
    w.sum().backward()
    optimizer.step()
    assert w.item() == 1.75


def test_a_program_refuses_half_a_training_step():
    w = parameter(2.0)
    optimizer = optim.SGD([w], lr=0.25)

    def differentiate():
        optimizer.zero_grad()
        (w * w).sum().backward()

    for half in (differentiate, optimizer.step):
        with pytest.raises(RuntimeError, match="both backward"):
            jit(half).bind()
    jit(lambda: (differentiate(), optimizer.step())[1]).bind()()
    assert w.item() == 1


@both
def test_containers_go_in_and_out():
    class Pair(NamedTuple):
        x: Tensor
        scale: float

    @dataclass(frozen=True)
    class Report:
        value: Tensor
        label: str

    inner = jit(lambda pair: pair.x * pair.scale)
    result = jit(lambda data, *, label: {"out": [Report(inner(data["pair"]), label)]})(
        {"pair": Pair(np.float32([2]), 1.5)}, label="a"
    )
    assert (result["out"][0].value.item(), result["out"][0].label) == (3, "a")


@both
def test_a_bound_function_works_through_staging_tensors():
    x, y = zeros(2), zeros(2)

    def double():
        y.assign(x * 2)

    run = jit(double).bind()
    x.data[:] = [1, 2]
    run()
    assert y.tolist() == [2, 4]
    jit(lambda: (x.assign(5), run()))()
    assert y.tolist() == [10, 10]


def test_threads_share_a_function():
    square, wrong = jit(lambda x: (x @ x).sum()), []

    def work(n):
        wrong.extend(n for _ in range(200) if square(np.full((32, 32), n, "float32")).item() != n * n * 32**3)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_a_layer_is_one_kernel_and_every_stage_prints():
    layer = jit(lambda x, w, b: (x @ w + b).relu())
    arguments = zeros((64, 64)), zeros((64, 64)), zeros(64)
    assert layer.show("fuse", *arguments).count("kernel") == 1
    assert len({layer.show(stage, *arguments) for stage in STAGES}) == len(STAGES)
    with pytest.raises(ValueError, match="trace, simplify"):
        layer.show("fused", *arguments)
