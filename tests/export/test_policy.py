"""The same raw observations through Python, C and onnxruntime."""

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate

from pocketautograd import nn
from pocketrl import DQN, PPO, REINFORCE, SAC

COUNT = 10_000
NESTED = Dict(
    {
        "eyes": Box(0, 255, (2, 3), np.uint8),
        "place": Tuple([Discrete(4, start=10), MultiDiscrete([3, 3, 5], start=[-1, -1, 2])]),
        "keys": MultiBinary(3),
        "speed": Box(900, 1100, (2,), np.float64),
    }
)
BOUNDS = Box(np.float32([-2, 10]), np.float32([2, 10.5]))
HALF_OPEN = Box(np.float32([0, -np.inf, -1]), np.float32([np.inf, np.inf, 1]))


class Residual(nn.Module):
    def __init__(self, inputs, outputs, seed):
        self.inner, self.outer = nn.Linear(inputs, inputs, seed=seed), nn.Linear(inputs, outputs, seed=seed + 1)

    def forward(self, x):
        return self.outer(x + self.inner(x).sin())


CASES = {
    "dqn, Box to Discrete": (DQN, Box(-3, 3, (4,)), Discrete(3, start=-1), {}),
    "dqn, nested to Discrete": (DQN, NESTED, Discrete(5), {"dueling": True, "layer_norm": True}),
    "dqn, own network": (DQN, MultiBinary(12), Discrete(4), {"network": Residual}),
    "ppo, Discrete to Discrete": (PPO, Discrete(40, start=10), Discrete(4, start=7), {}),
    "ppo, nested to MultiDiscrete": (PPO, NESTED, MultiDiscrete([2, 4, 3], start=[5, -2, 0]), {}),
    "ppo, Box to Box": (PPO, Box(-3, 3, (2, 2)), BOUNDS, {"activation": "softplus"}),
    "reinforce, MultiDiscrete to MultiBinary": (REINFORCE, MultiDiscrete([9, 9, 4]), MultiBinary(3), {}),
    "reinforce, Box to Discrete": (REINFORCE, Box(0, 1, (3,)), Discrete(3), {"activation": "sigmoid"}),
    "reinforce, Box to half-open Box": (REINFORCE, Box(-3, 3, (3,)), HALF_OPEN, {"normalize": False}),
    "sac, nested to Box": (SAC, NESTED, BOUNDS, {"activation": "leaky_relu"}),
}


def packed(space, batch):
    """The layout that the header promises, worked out apart from the library's."""
    if isinstance(space, Dict | Tuple):
        keys = space.keys() if isinstance(space, Dict) else range(len(space))
        return np.hstack([packed(space[key], batch[key]) for key in keys])
    return np.reshape(batch, (COUNT, -1)).astype(np.float32)


def random_masks(space, rng):
    """Masks that leave each part of an action at least one choice."""
    counts = [space.n] if isinstance(space, Discrete) else getattr(space, "nvec", [2] * space.shape[0])
    draws = [rng.random((COUNT, count)) for count in counts]
    return np.hstack([draw >= np.minimum(draw.max(1, keepdims=True), 0.4) for draw in draws])


@pytest.mark.parametrize("case", CASES)
def test_python_c_and_onnx_choose_the_same_actions(case, tmp_path, build):
    kind, observation_space, action_space, settings = CASES[case]
    agent, rng = kind(observation_space, action_space, **settings), np.random.default_rng(0)
    many = batch_space(observation_space, COUNT)
    many.seed(0)
    batch = many.sample()
    obs = packed(observation_space, batch)
    # Only the kept weights are changed, so an export of the live ones would disagree.
    for parameter in agent.learner.policy().network.parameters():
        parameter.data[...] = rng.normal(size=parameter.shape) * (0.3 if parameter.ndim == 2 else 0.1)
    agent.learner.policy().scaling.shift.assign(obs.mean(0))
    agent.learner.policy().scaling.scale.assign(4 / obs.std(0))  # far enough out to be clipped

    masked = not isinstance(action_space, Box)
    masks = random_masks(action_space, rng) if masked else None
    if masked:
        masks[::2] = True
    given = [masks[i] if masked and i % 2 else None for i in range(COUNT)]
    python = np.array([agent.policy(x, mask=mask) for x, mask in zip(iterate(many, batch), given, strict=True)])
    assert len(np.unique(python, axis=0)) > 2

    brain = build(agent.export(tmp_path / "brain.c"))
    policy, c = brain.policy, np.zeros((COUNT, python[0].size), np.int32 if masked else np.float32)
    assert not any(policy(*arguments) for arguments in zip(obs, given, c, strict=True))

    (model,) = agent.export(tmp_path / "brain.onnx", to="onnx", mask=masked).paths
    onnx.checker.check_model(model, full_check=True)
    served, *scores = (
        pytest.importorskip("onnxruntime")
        .InferenceSession(model)
        .run(None, {"obs": obs} | ({"mask": masks} if masked else {}))
    )
    assert served.shape == python.shape

    for actions in (c.reshape(python.shape), served):
        if not masked:
            np.testing.assert_allclose(actions, python, rtol=1e-4, atol=1e-4)
            assert (actions >= action_space.low).all() and (actions <= action_space.high).all()
            continue
        different = np.flatnonzero((actions != python).reshape(COUNT, -1).any(1))
        assert len(different) <= 3
        for row in different:
            assert np.diff(np.sort(scores[0][row][masks[row]])).min() < 1e-5, "not a tie"
    if masked:
        np.testing.assert_allclose(scores[0][1], agent.scores(list(iterate(many, batch))[1], mask=masks[1]), atol=1e-4)


def test_bad_input_gets_a_code_and_leaves_the_output_alone(tmp_path, build):
    agent = DQN(Tuple([Box(-1, 1, (1,)), Discrete(4, start=10)]), Discrete(2), hidden=(4,))
    brain, out = build(agent.export(tmp_path / "brain.c")), np.int32([77])
    for obs, mask, message in [
        ([np.nan, 10], None, b"NaN"),
        ([-np.inf, 10], None, b"infinity"),
        ([0, 14], None, b"from 10 to 13"),
        ([0, 10.5], None, b"whole"),
        ([0, 10], np.uint8([0, 0]), b"no legal action"),
    ]:
        assert message in brain.error(brain.policy(np.float32(obs), mask, out))
        assert out == 77
    assert b"NULL" in brain.error(brain.policy(None, None, out))
    for legal in (0, 1):
        assert brain.policy(np.float32([0, 10]), np.uint8(np.arange(2) == legal) * np.uint8(128), out) == 0
        assert out == legal


def test_an_overflow_is_an_error_and_not_an_action(tmp_path, build):
    agent = SAC(Box(-np.inf, np.inf, (1,)), BOUNDS, hidden=(8,), normalize=False)
    agent.learner.policy().network.layers[0].weight.assign(10)
    brain, out = build(agent.export(tmp_path / "brain.c")), np.float32([1, 10])
    assert b"overflows" in brain.error(brain.policy(np.float32([3e38]), None, out))
    assert out.tolist() == [1, 10]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags", ["-O2 -funsafe-math-optimizations", "-O3 -ffast-math -fno-finite-math-only", "-Ofast"]
)
def test_fast_math_changes_no_action_and_lets_no_nan_in(compiler, flags, tmp_path, run):
    obs = np.float32([[0.3, -1], [40, 2], [-900, 900], [np.nan, 0], [0, -np.inf]])
    for activation in ("sigmoid", "softplus"):
        agent = SAC(Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,)), hidden=(8,), activation=activation, normalize=False)
        agent.network.layers[-1].weight.assign(
            np.linspace(-0.01, 0.02, 8)[:, None] * (50 if activation == "sigmoid" else 1)
        )
        agent.export(tmp_path / "brain.c")
        (tmp_path / "obs").write_bytes(obs.tobytes())
        (tmp_path / "main.c").write_text("""
            #include <stdio.h>
            #include "brain.c"
            int main(void) {
                float obs[2], out = 0;
                for (FILE *file = fopen("obs", "rb"); fread(obs, 4, 2, file);) {
                    const int code = brain_policy(obs, 0, &out);
                    printf("%f ", code ? code : out);
                }
            }
        """)
        run(compiler, *flags.split(), "main.c", "-lm", "-o", "main", cwd=tmp_path)
        expected = [*(agent.policy(x).item() for x in obs[:3]), 16, 16]
        np.testing.assert_allclose(np.float32(run(tmp_path / "main", cwd=tmp_path).split()), expected, atol=1e-4)


def test_a_policy_exported_at_a_temperature_samples(tmp_path, build):
    agent = PPO(Dict(action_mask=MultiBinary(3)), Discrete(3), hidden=(4,))
    agent.network.layers[-1].bias.assign(np.log([1, 9, 3]))
    brain, out = build(agent.export(tmp_path / "brain.c", temperature=1)), np.zeros((2, 2000, 1), np.int32)
    obs, seed = np.float32([1, 0, 1]), np.uint64([7])
    assert not any(
        brain.policy(obs, None, own) or brain.sample(seed, obs, None, given) for own, given in zip(*out, strict=True)
    )
    for drawn in out:
        assert np.bincount(drawn[:, 0]) / 2000 == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert not np.array_equal(*out)


def test_a_float64_box_gets_floats_inside_it_unless_they_are_too_coarse(tmp_path, build):
    for low, high, dtype in [(0.1, 0.3, np.float32), (1e9, 1e9 + 10, np.float64)]:
        agent, out = PPO(Box(0, 1, (1,)), Box(low, high, (2,), np.float64), hidden=(4,)), np.zeros(2, dtype)
        agent.network.layers[-1].bias.assign([-9, 9])
        assert build(agent.export(tmp_path / f"b{out.itemsize}.c")).policy(np.float32([0]), None, out) == 0
        assert low <= float(out[0]) < low + 1e-7 * 2 and high - 2e-7 < float(out[1]) <= high
