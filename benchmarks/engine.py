"""The engine's speed against micrograd and PyTorch, and its memory over a long run.

    pip install torch micrograd
    python benchmarks/engine.py

Rivals take turns in one process, on one thread. A figure is the median of the rounds' CPU times.
The exit status is 1 if a target is missed.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import gc
import statistics
import sys
import time
import tracemalloc
from itertools import pairwise

import micrograd.nn
import numpy as np
import torch

from pocketautograd import Tensor, jit, nn, optim, scalar

ROUNDS = 15
rng = np.random.default_rng(0)
SCALARS = [(2, [16, 16, 1]), (5, [7, 3]), (12, [30, 9, 2])]  # inputs and layers
TENSORS = [
    (64, 4, [64, 64, 2]),
    (10, 17, [40, 6]),
    (100, 30, [100, 50, 20, 5]),
    (200, 11, [128, 128, 3]),
]  # and a batch


def race(calls, **rivals):
    """Microseconds a call, for each rival."""
    times = {name: [] for name in rivals}
    for _ in range(ROUNDS + 1):
        for name, function in rivals.items():
            gc.collect()
            gc.freeze()  # or its collections would pay for scanning PyTorch's modules
            start = time.process_time()
            for _ in range(calls):
                function()
            gc.collect()  # the cycles that it has left are part of its cost
            times[name].append((time.process_time() - start) / calls * 1e6)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}


def scalar_pass(model, inputs):
    """Forward and backward on 20 samples."""
    samples = rng.normal(size=(20, inputs)).tolist()

    def run():
        model.zero_grad()
        outputs = [y if isinstance(y := model(sample), list) else [y] for sample in samples]
        sum((y - 1) ** 2 for row in outputs for y in row).backward()

    return run


def data(batch, inputs, sizes):
    return [rng.normal(size=(batch, width)).astype(np.float32) for width in (inputs, sizes[-1])]


def our_step(batch, inputs, sizes, wrap=lambda step: step):
    """Forward, backward and Adam."""
    model = nn.MLP(inputs, sizes, seed=0)
    optimizer = optim.Adam(model.parameters(), lr=1e-5)

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.mse(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    x, y = map(Tensor, data(batch, inputs, sizes))
    return lambda: step(x, y)


def torch_step(batch, inputs, sizes):
    layers = [layer for pair in pairwise([inputs, *sizes]) for layer in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    x, y = map(torch.tensor, data(batch, inputs, sizes))

    def step():
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()

    return step


def growth(step, steps=10_000):
    """Bytes that `steps` calls leave allocated, with the garbage collector off."""
    gc.disable()
    tracemalloc.start()
    for _ in range(1000):  # fills Python's and NumPy's free lists
        step()
    before = tracemalloc.get_traced_memory()[0]
    for _ in range(steps):
        step()
    after = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()
    return after - before


def report(title, figure, target, met):
    print(f"{title:<50}{figure:<44}target {target:<12}{'met' if met else 'MISSED'}")
    return met


def speed(title, ours, theirs, target):
    return report(
        title, f"{ours:,.0f} µs against {theirs:,.0f} µs: {theirs / ours:.1f}×", f"{target}×", theirs >= target * ours
    )


def main():
    torch.set_num_threads(1)
    met = []
    for inputs, sizes in SCALARS:
        ours, theirs = scalar.MLP(inputs, sizes, "relu", seed=0), micrograd.nn.MLP(inputs, sizes)
        times = race(2, ours=scalar_pass(ours, inputs), micrograd=scalar_pass(theirs, inputs))
        met.append(speed(f"Scalars {[inputs, *sizes]}, micrograd", times["ours"], times["micrograd"], 2))
    for case in TENSORS:
        times = race(50, eager=our_step(*case), compiled=our_step(*case, jit), torch=torch_step(*case))
        met.append(speed(f"Eager {case}, PyTorch", times["eager"], times["torch"], 1.5))
        met.append(
            speed(f"Compiled {case}, PyTorch", times["compiled"], times["torch"], 10 if case == TENSORS[0] else 1.5)
        )
    for name, step in ("eager", our_step(*TENSORS[0])), ("compiled", our_step(*TENSORS[0], jit)):
        grown = growth(step)
        met.append(report(f"Memory over 10,000 {name} steps", f"{grown:+,} bytes", "< 1 a step", grown < 10_000))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
