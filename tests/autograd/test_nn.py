import builtins
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pocketautograd import Tensor, jit, nn, ones, optim, randn, zeros


class Tagger(nn.Module):
    def __init__(self, seed):
        self.words = nn.Embedding(4, 3, seed=seed)
        self.body = nn.Sequential(nn.Linear(3, 8, seed=seed), nn.LayerNorm(8), nn.Tanh())
        self.heads = {"tag": [nn.Linear(8, 2, bias=False, seed=seed)]}
        self.tied = self.words
        self.scale = Tensor(2.0)

    def forward(self, index):
        return self.heads["tag"][0](self.body(self.words(index))) * self.scale


def test_a_module_finds_each_tensor_once():
    layers = [f"body.layers.{i}.{name}" for i in (0, 1) for name in ("weight", "bias")]
    learned = ["words.weight", *layers, "heads.tag.0.weight"]
    assert [name for name, _ in Tagger(0).named_parameters()] == learned
    assert list(Tagger(0).state_dict()) == [*learned, "scale"]


@pytest.mark.skipif(not hasattr(builtins, "frozendict"), reason="needs Python 3.15")
def test_layers_in_a_frozen_dict_are_found_and_mapped():
    model = nn.Module()
    model.heads = builtins.frozendict(left=nn.Linear(1, 1, seed=0))
    assert [name for name, _ in model.named_parameters()] == ["heads.left.weight", "heads.left.bias"]
    doubled = jit(lambda x: builtins.frozendict(y=2 * x["y"]))(builtins.frozendict(y=Tensor(2.0)))
    assert type(doubled) is builtins.frozendict and doubled["y"].item() == 4


def test_a_model_of_every_layer_learns(backend):
    model, words, tags = Tagger(0), np.arange(4), np.array([0, 1, 1, 0])
    optimizer = optim.Adam(model.parameters(), lr=0.05)

    @jit
    def step(words, tags):
        model.zero_grad()
        loss = nn.cross_entropy(model(words), tags)
        loss.backward()
        optimizer.step()
        return loss

    assert [step(words, tags).item() for _ in range(40)][-1] < 0.01
    assert model(words).argmax(1).tolist() == tags.tolist()


def test_loading_copies_into_the_live_tensors(backend):
    source, target = Tagger(0), Tagger(1)
    predict = jit(lambda: target([0, 3]))
    predict()
    jit(lambda: target.load_state_dict(source.state_dict()))()
    expected = source([0, 3]).numpy()
    source.scale.assign(0)
    assert_allclose(predict().numpy(), expected, rtol=1e-4)


def test_a_state_that_does_not_fit_changes_nothing():
    layer = nn.Linear(2, 3, seed=0)
    before = layer.weight.tolist()
    with pytest.raises(ValueError, match=r"'bias' has shape \(2,\), but this Linear needs \(3,\)"):
        layer.load_state_dict({"weight": np.zeros((2, 3)), "bias": np.zeros(2)})
    with pytest.raises(ValueError, match=r"missing \['bias'\], unexpected \['b'\]"):
        layer.load_state_dict({"weight": np.zeros((2, 3)), "b": np.zeros(3)})
    assert layer.weight.tolist() == before


def test_a_deep_copy_is_separate_and_can_be_frozen_and_thawed():
    model = nn.MLP(2, [3, 1], seed=0)
    frozen = copy.deepcopy(model).requires_grad_(False)
    assert frozen(ones((1, 2))).item() == model(ones((1, 2))).item()
    assert not frozen(ones((1, 2))).requires_grad
    model.layers[1].bias.assign(9)
    assert frozen.layers[1].bias.item() != 9
    assert frozen.requires_grad_()(ones((1, 2))).requires_grad


def test_a_model_can_be_sent_to_another_process():
    model = nn.MLP(2, [3, 1], seed=0)
    assert pickle.loads(pickle.dumps(model))(np.ones(2)).item() == model(np.ones(2)).item()


def test_train_and_eval_reach_inner_modules(backend):
    class Doubled(nn.Module):
        def forward(self, x):
            return x * 2 if self.training else x

    model = nn.Sequential(Doubled())
    predict = jit(lambda: model(ones(())))
    assert predict().item() == 2
    model.eval()
    assert predict().item() == 1


def test_a_negative_class_does_not_count_from_the_end(backend):
    with pytest.raises(IndexError, match="outside 0 to 1"):
        jit(nn.cross_entropy)(zeros((1, 2)), np.array([-1]))


def test_an_mlp_has_no_activation_after_its_last_layer():
    model, x = nn.MLP(3, [4, 2], "tanh", seed=0), randn(5, 3, seed=1).numpy()
    w1, b1, w2, b2 = (p.numpy() for p in model.parameters())
    assert_allclose(model(x).numpy(), np.tanh(x @ w1 + b1) @ w2 + b2, rtol=1e-5)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_weights(shape):
    weight = nn.Linear(*shape, init="orthogonal", gain=2, seed=0).weight.numpy()
    assert_allclose(np.linalg.svd(weight)[1], 2, rtol=1e-5)


@pytest.mark.parametrize("loss", [nn.mse, nn.huber, nn.hinge, nn.binary_cross_entropy_with_logits])
def test_losses_refuse_to_broadcast(backend, loss):
    with pytest.raises(ValueError, match=r"\(8, 1\) and the target is \(8,\)"):
        jit(loss)(zeros((8, 1)), zeros(8))


def test_reductions_and_soft_targets():
    assert nn.mse(Tensor([1]), [0.5]).item() == 0.25
    assert nn.mse(Tensor([1.0, 3.0]), [0, 0], reduction="none").tolist() == [1, 9]
    assert nn.mse(Tensor([1.0, 3.0]), 0, reduction="sum").item() == 10
    assert nn.cross_entropy(zeros((1, 2)), [[0.3, 0.7]]).item() == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.MLP(2, [3], "gelu"), "unknown activation 'gelu'; choose from relu"),
        (lambda: nn.MLP(2, 3), "got 3"),
        (lambda: nn.Linear(2, 0), "outputs must be a whole number, at least 1; got 0"),
        (lambda: nn.LayerNorm(3)(ones((3, 1))), r"last axis of 3.*\(3, 1\)"),
        (lambda: nn.cross_entropy(zeros((4, 2)), zeros(4)), r"integer classes \(4,\).*got float32"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_cross_entropy_of_three_axes_asks_which_holds_the_classes():
    logits = Tensor(np.log([[[0.25, 0.5], [0.75, 0.5]]]))
    with pytest.raises(ValueError, match="axis=1 or axis=-1"):
        nn.cross_entropy(logits, [[1, 0]])
    for target in ([[1, 0]], np.float64([[[0, 1], [1, 0]]])):
        assert nn.cross_entropy(logits, target, axis=1).item() == pytest.approx(-np.log(0.75 * 0.5) / 2)


def test_an_embedding_has_no_row_minus_one(backend):
    with pytest.raises(IndexError):
        jit(nn.Embedding(3, 2, seed=0))(np.array([0, -1]))
