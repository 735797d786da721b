"""The opponent: a DQN agent whose Q-value for a guard is the chance that the guard will parry."""

from pathlib import Path

import platformdirs
from gymnasium.spaces import Discrete, MultiDiscrete

import pocketrl
from pocketdemos.duel.rules import LINES, Duel
from pocketrl.agent import Agent
from pocketrl.agents import DQN

SITUATIONS, GUARDS = MultiDiscrete([3, 3, 3, 3]), Discrete(3)
STRIKES_REMEMBERED = 400  # few enough that it notices when the player changes


def newcomer(seed: int | None) -> Agent:
    """An opponent that knows nothing."""
    return DQN(
        SITUATIONS,
        GUARDS,
        seed=seed,
        hidden=(32,),
        lr=2e-3,
        batch_size=32,
        buffer_size=STRIKES_REMEMBERED * len(LINES),
        warmup=12,
        train_every=1,
        n_step=1,
        explore_steps=30,
        epsilon_end=0.03,
        normalize=False,
        keep_best=False,
    )


def fight(agent: Agent, duel: Duel, strike: int) -> None:
    """One exchange. The agent picks its guard without seeing `strike`, and learns from it afterwards."""
    before = duel.situation
    duel.exchange(strike, int(agent.act(before)))
    # A strike shows how all three guards would have done, and DQN can learn from actions that it didn't take.
    for guard in range(len(LINES)):
        agent.observe(before, guard, float(guard == strike), duel.situation, terminated=True)


def default_memory() -> Path:
    """Where the opponent is kept between games."""
    return platformdirs.user_data_path("pocketrl") / "duel.safetensors"


def recall(memory: Path) -> Agent:
    """The opponent saved in `memory`. Any other file is refused, so that it won't be overwritten."""
    agent = pocketrl.load(memory)
    if not isinstance(agent, DQN) or (agent.observation_space, agent.action_space) != (SITUATIONS, GUARDS):
        raise ValueError(f"{memory} holds an agent for another game.")
    return agent
