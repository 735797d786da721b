"""Nested and mixed actions, integer Boxes, and `batch_policy`."""

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketautograd import zeros
from pocketenvs import Simulator, SimulatorEnv, check_simulator
from pocketrl import DQN, PPO, UsageError

ENEMY = spaces.Dict(move=spaces.Box(-2, 2, (2,)), weapon=spaces.Discrete(3, start=1))
ZERO = np.zeros(1, np.float32)


class Range(Simulator):
    """Pays for moving to (1, −1), and for the highest weapon. Weapon 3 would pay most, but is masked."""

    observation_space = spaces.Dict(level=spaces.Box(0, 1, (1,)), side=spaces.Discrete(2))
    action_space = ENEMY

    def reset(self, rng, n):
        return {"side": rng.integers(2, n)}

    def observe(self, state, rng):
        return {"level": zeros((len(state["side"]), 1)), "side": state["side"]}

    def mask(self, state):
        return state["side"][:, None] * 0 + np.arange(3) < 2

    def step(self, state, action, rng):
        miss = ((action["move"] - np.float32([1, -1])) ** 2).sum(axis=1)
        return state, action["weapon"] - miss, state["side"] >= 0


@pytest.mark.parametrize(("agent_name", "face"), [("ppo", Range), ("reinforce", lambda: SimulatorEnv(Range()))])
def test_an_enemy_learns_to_move_and_fire_within_its_mask(tiny, agent_name, face, tmp_path):
    check_simulator(Range(), steps=2)
    agent = tiny.small_for(agent_name, env := face(), lr=5e-3, explore_steps=0)
    agent.train(env, steps=6000)
    agent.save(tmp_path / "agent")
    obs = {"level": ZERO, "side": 1}
    for mask in ([1, 1, 0], {"weapon": [True, True, False]}):
        action = pocketrl.load(tmp_path / "agent").policy(obs, mask)
        assert ENEMY.contains(action) and action["weapon"] == 2
        assert action["move"] == pytest.approx([1, -1], abs=0.2)
    assert agent.policy(obs, {"weapon": [1, 0, 0], "move": None})["weapon"] == 1
    assert (tiny.stored(agent, "action")[:, 0] < 2).all()


def test_a_games_mixed_action_is_checked_part_by_part(eager):
    agent = PPO(spaces.Discrete(2), ENEMY)
    agent.observe(0, agent.act(0), 1, 1)
    for action in ({"move": [0, 0]}, {"move": [0, 3], "weapon": 1}, {"move": [0, 0], "weapon": 0}, (0, 0, 1)):
        with pytest.raises(UsageError, match="action"):
            agent.observe(0, action, 1, 1)
    with pytest.raises(UsageError, match="'wepon'"):
        agent.policy(0, {"wepon": [1, 0, 0]})
    assert agent.steps == 1


@pytest.mark.parametrize(
    ("agent_name", "high", "best", "slack"), [("dqn", 4, 3, 0), ("ppo", 200, 150, 8), ("sac", 200, 150, 8)]
)
def test_an_integer_box_gets_whole_numbers(tiny, agent_name, high, best, slack):
    space = spaces.Box(-1, high, (1,), np.int16)
    env = tiny.Bandit(tiny.ONE, space, [ZERO], lambda _, action: -abs(int(action[0]) - best))
    agent = tiny.small_for(agent_name, env, lr=5e-3)
    agent.train(env, steps=2500)
    assert space.contains(action := agent.policy(ZERO)) and abs(action[0] - best) <= slack


def test_batch_policy_is_policy_for_each_character(backend):
    agent, rng = PPO(spaces.Box(-9, 9, (3,)), ENEMY), np.random.default_rng(0)
    for n in (0, 1, 37):
        seen, masks = rng.normal(size=(n, 3)), rng.permuted(np.tile([True, True, False], (n, 1)), axis=1)
        actions, each = agent.batch_policy(seen, masks), list(map(agent.policy, seen, masks, strict=True))
        assert actions["weapon"].tolist() == [action["weapon"] for action in each]
        np.testing.assert_allclose(actions["move"].ravel(), np.ravel([action["move"] for action in each]), atol=1e-6)


def test_batch_policy_names_a_bad_row_and_draws_each_action_apart():
    agent, seen = DQN(spaces.Box(-1, 1, (2,)), spaces.Discrete(2)), np.zeros((200_000, 2))
    assert agent.batch_policy(seen[:1000], temperature=1e6).mean() == pytest.approx(0.5, abs=0.06)
    assert (agent.batch_policy(seen) == agent.policy(seen[0])).all()
    seen[17, 1] = np.nan
    with pytest.raises(UsageError, match="row 17"):
        agent.batch_policy(seen)


def test_a_nested_mask_in_the_observation_is_obeyed_and_a_misfit_is_named(eager):
    actions = spaces.Dict(ENEMY.spaces | {"jump": spaces.Discrete(2)})
    agent = PPO(spaces.Dict(action_mask=spaces.Dict(weapon=spaces.MultiBinary(3))), actions)
    chosen = [agent.act({"action_mask": {"weapon": [0, 0, 1]}}) for _ in range(20)]
    assert {(action["jump"], action["weapon"]) for action in chosen} == {(0, 3), (1, 3)}
    with pytest.warns(UserWarning, match="give it 5 flags"):
        PPO(spaces.Dict(action_mask=spaces.MultiBinary(3)), actions)
