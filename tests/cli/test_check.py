import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketrl.diagnosis import diagnose


class Slider(gymnasium.Env):
    """Push a point to either wall. `fault` plants one mistake."""

    def __init__(self, fault=None):
        self.fault, self.observation_space = fault, spaces.Box(-2, 2, (3,))
        self.action_space = spaces.Discrete(3) if fault == "twins" else spaces.Box(-1, 1, (2,))

    def seen(self):
        clock = self.time / 20 if self.fault in ("deadline", "deaf") else 1 if self.fault == "dead" else self.x * self.y
        clock += (self.fault == "noisy") * (self.time / 20 + self.np_random.uniform(0, 0.01) - clock)
        obs = np.array([self.x, self.y * (9 if self.fault == "outside" else 1), clock], np.float32)
        return obs * (self.fault != "blind")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "seed" else seed)
        (self.x, self.y), self.time = self.np_random.uniform(-0.2, 0.2, 2), 0
        self.first = self.seen()
        return self.first, {}

    def step(self, action):
        push = (action == 0, -0.3) if self.fault == "twins" else action
        self.x += 0.1 * push[0] * (self.fault != "deaf")
        self.y, self.time = np.clip(self.y + 0.1 * push[1] * (self.fault not in ("deaf", "half")), -1, 1), self.time + 1
        reward = {"flat": 0.0, "nan": np.nan if self.time == 7 else 0.0}.get(self.fault, self.x + self.y)
        wall, late = abs(self.x) > 1, self.time == 20
        if self.fault == "endless":
            self.x, wall, late = np.clip(self.x, -1, 1), False, False
        limit = self.fault in ("limit", "deadline", "noisy")
        self.worn = getattr(self, "worn", False) or (self.fault == "worn" and late)
        reward -= self.worn * (self.time == 1)
        return (
            self.first if self.fault == "stale" else self.seen(),
            reward,
            bool(wall or (late and limit)),
            late and not limit,
            {},
        )


def findings(fault):
    env = Slider(fault)
    return diagnose(pocketrl.make_agent(env, "ppo").learner, env, 0.15).findings


@pytest.mark.parametrize("fault", [None, "deadline", "noisy"])
def test_a_sound_environment_has_no_findings(fault):
    assert findings(fault) == []


@pytest.mark.parametrize(
    ("fault", "serious", "words"),
    [
        ("outside", True, "obs[1] ranged from -9 to 9, outside its space"),
        ("flat", True, "The reward never varies: it was 0"),
        ("nan", True, "At step 7: the reward is NaN"),
        ("endless", True, "No episode ended"),
        ("limit", True, "terminated after exactly 20 steps"),
        ("blind", True, "The observation never changes"),
        ("dead", False, "Some inputs never change: obs[2]."),
        ("seed", True, "reset ignores its seed"),
        ("worn", True, "leaves some state as it was"),
        ("stale", False, "never changes within an episode"),
        ("deaf", True, "The action has no effect"),
        ("half", True, "action[1] has no effect"),
        ("twins", False, "Actions 1 and 2 always did the same"),
    ],
)
def test_each_planted_mistake_is_found_and_nothing_else(fault, serious, words):
    (finding,) = findings(fault)
    assert (finding.serious, words in finding.text) == (serious, True), finding


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Taxi-v4", "snake", "connect4"])
def test_stock_environments_pass(run, env):
    status, out, _ = run(f"check {env} --seconds 0.5")
    assert (status, "Problem" in out, f"pocketrl train {env} --agent" in out) == (0, False, True), out


def test_a_problem_sets_the_status(run, folder, refused):
    (folder / "own.py").write_text("import gymnasium\nlate = lambda: gymnasium.make('Pendulum-v1').unwrapped")
    status, out, _ = run("check own:late --seconds 0.2")
    assert (status, "Problem: No episode ended" in out) == (1, True)
    assert "Unknown environment" in refused("check nothing")
