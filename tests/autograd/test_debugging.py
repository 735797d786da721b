"""`detect_anomaly` and `print_graph`."""

import math

import pytest

from pocketautograd import AnomalyError, Tensor, Value, detect_anomaly, format_graph, jit, print_graph, zeros

both_kinds = pytest.mark.parametrize("make", [Value, lambda x: Tensor(x, requires_grad=True)], ids=["Value", "Tensor"])


@both_kinds
@pytest.mark.parametrize(("start", "what"), [(0.0, "NaN"), (1.0, "infinity")])
def test_a_forward_anomaly_names_the_operation_and_the_line(make, start, what):
    message = rf"log made {what} in the forward pass, at .*test_debugging.py, line \d+: \(make\(start\) - 1\).log\(\)"
    with pytest.raises(AnomalyError, match=message), detect_anomaly():
        (make(start) - 1).log()
    assert not math.isfinite((make(start) - 1).log().item())


@both_kinds
def test_a_backward_anomaly_names_the_forward_line(make):
    with detect_anomaly():
        root = make(0.0).sqrt()
        loss = root * 2
        with pytest.raises(AnomalyError, match=r"gradient of sqrt made infinity in the backward .*: root = make"):
            loss.backward()


def test_bad_data_is_blamed_on_the_data():
    with pytest.raises(AnomalyError, match="mul was given NaN"), detect_anomaly():
        Tensor([math.nan]) * 2


def test_sound_code_raises_no_alarm():
    x = Tensor([-1000.0, -math.inf, 0.0, 1000.0], requires_grad=True)
    with detect_anomaly():
        (x.softmax() + x.sigmoid() + x.softplus() + x.relu().norm()).sum().backward()
        (Value(-3) ** 2 + Value(0) ** 0).backward()
    assert x.grad.isfinite().all()


def test_anomalies_are_found_around_and_inside_jit(backend):
    outside = jit(lambda x: x.log())
    outside(Tensor(1.0))
    with pytest.raises(AnomalyError, match="log made NaN"), detect_anomaly():
        outside(Tensor(-1.0))

    @jit
    def inside(x):
        with detect_anomaly():
            x.sqrt().backward()

    inside(Tensor(1.0, requires_grad=True))
    with pytest.raises(AnomalyError, match=r"gradient of sqrt .*: x.sqrt\(\).backward"):
        inside(Tensor(0.0, requires_grad=True))


def test_a_scalar_graph_as_text(capsys):
    x = Value(3, label="x")
    y = (x * x - 1).relu()
    y.label = "y"
    y.backward()
    print_graph(y)
    assert capsys.readouterr().out.splitlines() == [
        "              value  gradient",
        "x                 3         6",
        "v1 = x * x        9         1",
        "v2 = v1 - 1       8         1",
        "y = relu(v2)      8         1",
    ]


def test_a_tensor_graph_as_text():
    w = Tensor([1.0, 2.0], requires_grad=True, label="w")
    y = (zeros((5, 2)) + w).exp().sum()
    y.backward(retain_graph=True)
    text = " ".join(format_graph(y).split())
    assert "w [1, 2] [13.5914, 36.9453] v2 = v1 + w float32[5, 2] v3 = exp(v2)" in text
    y.backward()
    assert "retain_graph" in format_graph(y)


def test_dot_has_every_edge_and_keeps_labels_as_text():
    x = Value(2, label='a"]; \\')
    dot = format_graph(x * x, "dot")
    assert dot.count("n0 -> n1;") == 2
    assert r'n0 [label="a\"]; \\\nvalue 2\ngradient 0"];' in dot


def test_a_deep_graph_prints_in_linear_space():
    y = Value(0)
    for _ in range(5000):
        y = y.sin()
    assert len(format_graph(y)) < 5000 * 50
