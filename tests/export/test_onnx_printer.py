"""The ONNX printer on plain tensor functions, against their eager results."""

import numpy as np
import onnx
import pytest

import pocketautograd as pa
from pocketautograd import Tensor, nn
from pocketautograd.compiler.backends.onnx import Unprintable, print_onnx

TABLE = Tensor(np.arange(24, dtype=np.float32).reshape(4, 6))
MODEL = nn.MLP(6, [5, 3], activation="softplus", layer_norm=True, seed=0)

FUNCTIONS = {
    "network": MODEL,
    "activations": lambda x: x.relu() + x.leaky_relu() + x.tanh() + x.sigmoid() + x.sin() * x.cos() + x.abs() ** 1.5,
    "softmax": lambda x: x.softmax() + x.log_softmax() + x.logsumexp(1, keepdims=True),
    "logic": lambda x: pa.where(x > 0, (x <= 1) ^ (x != x.floor()), ~(x < -1) | (x >= -0.5) & (x == x)),
    "reductions": lambda x: pa.stack(
        [x.min(1), x.var(1), x.cumsum(1)[:, -2], (x > 1).any(1) + (x > -1).all(1) * 2.0], 1
    ),
    "argmax": lambda x: x.masked(x < 1).argmax(1) + x.argmin(1),
    "slices": lambda x: pa.concatenate([x[:, ::-1], x[:, 4:0:-2], x[:, 1::3], x[:, 2, None]], 1),
    "reshapes": lambda x: x.reshape(len(x), 2, 3).transpose(1, 2).reshape(-1, 2).sum(1).reshape(len(x), 3),
    "columns": lambda x: x[:, np.array([[5, 0], [-1, 2]])],
    "lookup": lambda x: TABLE[x[:, :4].argmax(1)] @ TABLE.T,
    "pick": lambda x: x.pick(x.argmin(1)) + x[pa.arange(len(x)), x.argmax(1)],
    "one-hot": lambda x: x.argmax(1).one_hot(6) + pa.ones((len(x), 6)),
    "pairs of rows": lambda x: (x @ x.T).reshape(len(x), 1, len(x)).max(2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_model_gives_the_eager_result_at_any_batch_size(name):
    model = print_onnx(lambda x: {"y": FUNCTIONS[name](x)}, {"x": ((6,), np.float32)})
    onnx.checker.check_model(model, full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    for batch in (1, 2, 37):
        x = np.random.default_rng(batch).normal(size=(batch, 6)).astype(np.float32)
        expected, (result,) = FUNCTIONS[name](Tensor(x)).numpy(), session.run(None, {"x": x})
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


def looping(x):
    pa.loop(2, lambda i: None)
    return x


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (looping, "'loop'"),
        (lambda x: x % 2, "'mod' on float32"),
        (lambda x: x * pa.Generator(0).uniform(), "'shr' on uint64"),
        (lambda x: x - x.mean(0), "depends on the batch size"),
        (lambda x: x - x[0], "'take' across the rows"),
        (lambda x: pa.stack([x[i] for i in range(len(x))]), "over the rows"),
    ],
)
def test_an_operation_with_no_onnx_form_is_refused_by_name(function, operation):
    with pytest.raises(Unprintable, match=operation):
        print_onnx(lambda x: {"y": function(x)}, {"x": ((6,), np.float32)})


def test_an_unused_operation_is_no_obstacle():
    model = print_onnx(lambda x: {"y": [x % 2, -x][1]}, {"x": ((6,), np.float32)})
    assert [node.op_type for node in model.graph.node] == ["Neg", "Identity"]
