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

import micrograd.nn
import numpy as np
import torch

from pocketautograd import Tensor, jit, nn, optim, scalar

ROUNDS = 15
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(64, 4)).astype(np.float32), rng.normal(size=(64, 2)).astype(np.float32)


def race(calls, **rivals):
    """Microseconds a call, for each rival."""
    times = {name: [] for name in rivals}
    for _ in range(ROUNDS + 1):
        for name, function in rivals.items():
            gc.collect()
            start = time.process_time()
            for _ in range(calls):
                function()
            times[name].append((time.process_time() - start) / calls * 1e6)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}


def scalar_pass(model):
    """Forward and backward through 2-16-16-1, on 20 samples."""
    samples = X[:20, :2].tolist()

    def run():
        model.zero_grad()
        sum((model(sample) - 1) ** 2 for sample in samples).backward()

    return run


def our_step(wrap=lambda step: step):
    """Forward, backward and Adam on 4-64-64-2, batch 64."""
    model = nn.MLP(4, [64, 64, 2], seed=0)
    optimizer = optim.Adam(model.parameters())

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.mse(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    x, y = Tensor(X), Tensor(Y)
    return lambda: step(x, y)


def torch_step():
    layers = torch.nn.Linear(4, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.tensor(X), torch.tensor(Y)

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
    print(f"{title:<36}{figure:<44}target {target:<12}{'met' if met else 'MISSED'}")
    return met


def speed(title, ours, theirs, target):
    return report(
        title, f"{ours:,.0f} µs against {theirs:,.0f} µs: {theirs / ours:.1f}×", f"{target}×", theirs >= target * ours
    )


def main():
    torch.set_num_threads(1)
    gc.freeze()  # or micrograd's collections would pay for scanning PyTorch's modules
    ours, theirs = scalar.MLP(2, [16, 16, 1], "relu", seed=0), micrograd.nn.MLP(2, [16, 16, 1])
    scalars = race(2, ours=scalar_pass(ours), micrograd=scalar_pass(theirs))
    tensors = race(200, eager=our_step(), compiled=our_step(jit), torch=torch_step())
    met = [
        speed("Scalar MLP, against micrograd", scalars["ours"], scalars["micrograd"], 2),
        speed("Eager step, against PyTorch", tensors["eager"], tensors["torch"], 1.5),
        speed("Compiled step, against PyTorch", tensors["compiled"], tensors["torch"], 10),
    ]
    for name, step in ("eager", our_step()), ("compiled", our_step(jit)):
        grown = growth(step)
        met.append(report(f"Memory over 10,000 {name} steps", f"{grown:+,} bytes", "< 1 a step", grown < 10_000))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
