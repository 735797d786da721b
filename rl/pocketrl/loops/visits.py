"""Collects states from a learner's experience, or from fresh episodes."""

from typing import Any

import numpy as np

from pocketautograd import Generator, Tensor, concatenate, no_grad, where, zeros
from pocketenvs import Runner, Simulator, SimulatorVectorEnv
from pocketrl.experience.states import States, room_for
from pocketrl.learner import Learner
from pocketrl.loops.feeds import feed_of
from pocketrl.loops.programs import Programs

COPIES = 8  # of a Simulator
STRIDE = 3  # steps for each state that is kept
LONGEST = 500  # steps, after which an episode is started again


@no_grad()
def remembered(learner: Learner) -> States:
    """From its stored transitions, as its policy sees them."""
    table, policy = learner.experience, learner.policy()
    count, side = min(int(table.count), table.capacity), "next_" * table.overwrites
    rows = Tensor(np.unique(np.linspace(1, max(count, 1), min(count, room_for(policy.inputs))).astype(np.int64)))
    if not count:
        return States(zeros((0, policy.inputs)), None)
    state, mask = (table[name][rows] if name in table.columns else None for name in ("state", f"{side}mask"))
    return States(policy.features(table.observations(f"{side}obs", rows), state), mask)


def visited(learner: Learner, env: Any, seed: int, temperature: float = 0) -> States:
    """From the episodes that its policy plays in `env`."""
    env = env.simulator if isinstance(env, Runner) else env
    env = SimulatorVectorEnv(env, COPIES) if isinstance(env, Simulator) else env
    feed, rng, inputs = feed_of(env, learner.observations, learner.actions), Generator(seed), learner.algorithm.inputs
    memory, width = learner.new_streams(feed.n).memory, learner.actions.mask_width
    now = States(zeros((feed.n, inputs)), zeros((feed.n, width), bool) if width else None)

    @no_grad()
    def decide() -> None:
        obs, mask = feed.current()
        if memory is not None:
            memory.assign(where((feed.restarted | ~feed.valid).unsqueeze(1), 0, memory))
        now.features.assign(learner.perceive(learner.policy(), obs, memory)[0])
        if now.mask is not None:
            now.mask.assign(learner.legal(obs, mask))
        feed.action.assign(learner.best_action(obs, mask, memory, temperature or None, rng))

    act, kept = Programs(learner, {"decide": decide}, {}).current("decide").run, list[list[Tensor]]()
    for step in range(STRIDE * -(-room_for(inputs) // feed.n)):
        if step % LONGEST == 0:
            feed.reset(seed + step * feed.n)
        with learner.lock:
            act()
        if step % STRIDE == 0:
            kept.append([Tensor(x.numpy()) for x in now if x is not None])
        feed.step()
    features, *mask = (concatenate(side) for side in zip(*kept, strict=True))
    return States(features, mask[0] if mask else None)
