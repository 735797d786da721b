"""The same work on one thread and on as many as help, in turns."""

import select
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from with_pocketrl import build, convolution_step
from work import CONVOLUTIONS, HOPPER, THREADED, TRAINING, seconds, serve

import pocketrl

ROUNDS, ROUND_SECONDS = 5, 0.3


def worker(name):
    """What does `count` steps of the work."""
    if name in CONVOLUTIONS:
        step = convolution_step(name)
        return lambda count: [step() for _ in range(count)]
    if name in TRAINING:
        agent = build(TRAINING[name], TRAINING[name]["world"], 0)
    elif name == "wide-sac":
        agent = build(HOPPER, "pendulum", 0)
    else:
        agent = pocketrl.make_agent(name, **THREADED[name][2])
    agent.train(steps=getattr(agent.settings, "warmup", 0) + 1)
    whole = (agent.settings.rollout_steps or 256) * agent.settings.n_envs if agent.name == "ppo" else 1
    return lambda count: agent.train(steps=count + -count % whole)


def timed(work, threads, count):
    with pocketrl.threads(threads):
        return seconds(lambda: work(count))


def compare(name, company="none"):
    """The median of the rounds' speed-ups. The `company` is a busy process, or a run with the same threads."""
    works, count = {}, 1
    for threads in (1, None):
        with pocketrl.threads(threads):
            works[threads] = worker(name)
            works[threads](1)
    while timed(works[1], 1, count) < ROUND_SECONDS / 2:
        timed(works[None], None, count)
        count *= 2
    for threads in (1, None):  # slow environments take a moment to spread out
        timed(works[threads], threads, 4 * count)
    with ExitStack() as ending:
        if company != "none":
            command = [__file__, "accompany", name] if company == "run" else ["-c", "print()\nwhile True: pass"]
            other = subprocess.Popen([sys.executable, "-u", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            ending.callback(other.kill)
            other.stdout.readline()

        def turn(threads):
            if company == "run":
                other.stdin.write(b"1" if threads else b"0")
                other.stdin.flush()
                time.sleep(0.1)
            return timed(works[threads], threads, 2 * count)

        rounds = [(turn(1), turn(None)) for _ in range(ROUNDS)]
    return {"gain": statistics.median(a / b for a, b in rounds), "step": min(a for a, _ in rounds) / (2 * count)}


def accompany(name):
    """Work for ever, on one thread after a 1 on the input, and on as many as help after a 0."""
    works, threads, count = {1: worker(name), None: worker(name)}, None, 1
    while timed(works[None], None, count) < 0.04:
        count *= 2
    works[1](1)
    print()
    while True:
        if select.select([0], [], [], 0)[0]:
            threads = int(sys.stdin.buffer.raw.read(1)) or None
        timed(works[threads], threads, count)


if __name__ == "__main__":
    serve({"compare": compare, "accompany": accompany})
