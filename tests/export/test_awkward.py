"""In environments with awkward inputs, `policy`, a saved file and the C export all score as the live network does."""

import gymnasium
import numpy as np
from gymnasium import spaces
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pocketrl

STEPS = 6000
INPUTS = {
    "idle": lambda step, rng: 1e-6 * rng.normal() * (step > STEPS),
    "rare": lambda step, rng: float(rng.random() < 0.01),
    "late": lambda step, rng: float(step > 0.75 * STEPS and rng.random() < 0.5),
    "huge": lambda step, rng: 1e12 * rng.normal(),
    "glitching": lambda step, rng: 65535 if step % 1500 == 700 else rng.normal(),
    "level": lambda step, rng: 1000.0 * min(3 * step // STEPS, 2),
}


class Cue(gymnasium.Env):
    """Pays for naming the first input. A second level swaps the answers, and pays less."""

    action_space = spaces.Discrete(2)

    def __init__(self, extras, offset, second_level):
        self.extras, self.offset, self.second_level, self.steps = extras, offset, second_level, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (1 + len(extras),), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        self.obs = np.array([self.offset + self.cue, *(INPUTS[x](self.steps, self.np_random) for x in self.extras)])
        return self.obs, {}

    def step(self, action):
        self.steps += 1
        later = self.second_level and self.steps > STEPS / 2
        return self.obs, float(action != self.cue) if later else 5.0 * (action == self.cue), True, False, {}


@settings(max_examples=5)
@given(
    name=st.sampled_from(["dqn", "ppo"]),
    extras=st.lists(st.sampled_from(sorted(INPUTS)), min_size=6, max_size=6),
    offset=st.sampled_from([0, 1.7e9]),
    second_level=st.booleans(),
    seed=st.integers(0, 99),
)
@example("dqn", sorted(INPUTS), 1.7e9, True, 0)
@example("ppo", sorted(INPUTS), 0, True, 0)
def test_what_was_trained_is_what_ships(tmp_path_factory, build, name, extras, offset, second_level, seed):
    env, folder = Cue(extras, offset, second_level), tmp_path_factory.mktemp("awkward")
    quick = {"warmup": 100, "buffer_size": 1000} if name == "dqn" else {"rollout_steps": 64, "entropy": 0.1}
    agent = pocketrl.make_agent(env, name, seed=seed, hidden=(16,), lr=1e-2, explore_steps=1500, **quick)
    agent.train(steps=STEPS // 2)
    if second_level:
        agent.explore_again()
    agent.train(steps=STEPS // 2)
    agent.save(folder / "policy", policy_only=True)
    exported = agent.export(folder / "brain.c")
    brain, out, dtype = build(exported), np.zeros(1, np.int32), np.float64 if "doubles" in str(exported) else np.float32

    def score(policy):
        env.reset(seed=1)
        return np.mean([env.step(policy(env.reset()[0]))[1] > 0 for _ in range(300)])

    live = score(agent.rebuilt(keep_best=False).policy)
    shipped = (
        agent.policy,
        pocketrl.load(folder / "policy").policy,
        lambda x: brain.policy(x.astype(dtype), None, out) or out[0],
    )
    assert live > 0.95
    assert min(map(score, shipped)) >= live - 0.02
