"""Check that pocketautograd gets PyTorch's numbers: every operation to second order, and whole training runs.

    pip install torch
    python benchmarks/against_pytorch.py

Everything runs in float64, eagerly and under `jit`. The exit status is 1 if anything disagrees.
"""

import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from pocketautograd import Tensor, is_compiling, jit, nn, optim

catalogue = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "autograd" / "operations.py"))
cases, derivatives, ours = catalogue["cases"], catalogue["derivatives"], catalogue["Ours"]()
DRAWS, COMPILED_DRAWS, STEPS, TOLERANCE = 30, 3, 50, 1e-8

RESPELLED = {
    "grad": lambda y, xs, **options: torch.autograd.grad(y, xs, materialize_grads=True, **options),
    "max": torch.amax,
    "min": torch.amin,
    "var": lambda *args, **options: torch.var(*args, correction=0, **options),
    "std": lambda *args, **options: torch.std(*args, correction=0, **options),
    "transpose": torch.permute,
    "pick": lambda x, index: x.gather(-1, torch.tensor(index)[..., None])[..., 0],
    "gather": lambda x, axis, index: x.gather(axis, torch.tensor(index)),
    "mse": functional.mse_loss,
    "huber": lambda a, b, delta: functional.huber_loss(a, b, delta=delta),
    "hinge": lambda x, y: functional.margin_ranking_loss(x, torch.zeros_like(x), torch.tensor(y), margin=1),
    "cross_entropy": lambda x, y, axis: functional.cross_entropy(
        x.movedim(axis, -1).reshape(-1, x.shape[axis]), torch.tensor(y).reshape(-1)
    ),
    "binary_cross_entropy_with_logits": functional.binary_cross_entropy_with_logits,
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}


class Theirs:
    """PyTorch, in the catalogue's spelling."""

    def __getattr__(self, name):
        return RESPELLED.get(name) or getattr(torch if hasattr(torch, name) else functional, name)


def difference(results, expected):
    """The largest error, relative to values above 1. A wrong shape or a NaN counts as infinite."""
    worst = 0.0
    for result, reference in zip(results, expected, strict=True):
        a, b = result.numpy(), reference.detach().numpy()
        errors = abs(a - b) / np.maximum(abs(b), 1) if a.shape == b.shape else np.array(np.inf)
        worst = max(worst, np.nan_to_num(errors, nan=np.inf).max(initial=0))
    return worst


def compare_operations(seed, wrap):
    draw = cases(seed)
    del draw["reversed slice"]  # PyTorch has no negative steps
    inputs = {name: [Tensor(array, requires_grad=True) for array in arrays] for name, (_, arrays) in draw.items()}
    results = wrap(lambda inputs: {name: derivatives(ours, draw[name][0], inputs[name]) for name in draw})(inputs)
    for name, (function, arrays) in draw.items():
        expected = derivatives(Theirs(), function, [torch.tensor(array, requires_grad=True) for array in arrays])
        yield name, difference(results[name], expected)


TRAININGS = [
    ("SGD", {"lr": 0.1}, "StepLR", {"step_size": 7, "gamma": 0.8}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}, "ExponentialLR", {"gamma": 0.97}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}, "LinearLR", {"total_iters": 20}),
    ("Adam", {"lr": 0.01}, "CosineAnnealingLR", {"T_max": 40, "eta_min": 0.001}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1}, "LinearLR", {}),
    ("AdamW", {"lr": 0.01}, "StepLR", {"step_size": 30}),
]


def train(m, optimizers, clip, parameters, data, recipe, wrap):
    """Train a two-layer network, with clipping and a schedule. Its last bias gets a gradient two steps in three."""
    optimizer = getattr(optimizers, recipe[0])(parameters, **recipe[1])
    schedule = getattr(optimizers.lr_scheduler, recipe[2])(optimizer, **recipe[3])
    (w1, b1, w2, b2), (x, y) = parameters, data

    @wrap
    def step(biased):
        optimizer.zero_grad()
        m.mse(m.tanh(x @ w1 + b1) @ w2 + (b2 if biased else 0), y).backward()
        clip(parameters, 0.5)
        optimizer.step()
        schedule.step()

    for number in range(STEPS):
        step(number % 3 > 0)
    return parameters


def compare_training(wrap):
    rng = np.random.default_rng(0)
    start = [p.numpy() for p in nn.MLP(3, [8, 2], seed=0, dtype=np.float64).parameters()]
    data = rng.normal(size=(16, 3)), rng.normal(size=(16, 2))
    for recipe in TRAININGS:
        weights = [Tensor(w, requires_grad=True) for w in start]
        results = train(ours, optim, optim.clip_grad_norm, weights, list(map(Tensor, data)), recipe, wrap)
        weights, clip = [torch.tensor(w, requires_grad=True) for w in start], torch.nn.utils.clip_grad_norm_
        expected = train(Theirs(), torch.optim, clip, weights, list(map(torch.tensor, data)), recipe, unchanged)
        yield f"{recipe[0]} with {recipe[2]}", difference(results, expected)


LAYERS = [
    ("GRU", (3, 5), {}, (7, 2, 3)),
    ("GRU", (3, 5, 2), {"batch_first": True}, (2, 7, 3)),
    ("GRU", (3, 5, 1, False), {}, (7, 3)),
    ("Conv2d", (3, 4, (2, 3)), {"padding": "same"}, (3, 6, 5)),
    ("Conv2d", (4, 19, 8, 4, 2), {}, (3, 4, 30, 33)),
    ("Flatten", (1, 2), {}, (2, 3, 4, 5)),
]


def compare_layers(wrap):
    """Whole layers, with PyTorch's own weights loaded by name."""
    for name, sizes, options, shape in LAYERS:
        theirs, x = getattr(torch.nn, name)(*sizes, **options).double(), torch.randn(shape).double().requires_grad_()
        layer = getattr(nn, name)(*sizes, **options, **({"dtype": np.float64} if theirs.state_dict() else {}))
        layer.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})

        def results(m, layer, x):
            outputs = y if isinstance(y := layer(x), tuple) else (y,)
            gradients = m.grad(sum(m.sum(m.sin(y)) for y in outputs), [x, *layer.parameters()])
            return [*(y.detach() for y in outputs), *gradients]

        found = wrap(partial(results, ours, layer))(Tensor(x.detach().numpy(), requires_grad=True))
        yield name, difference(found, results(Theirs(), theirs, x))


def unchanged(function):
    return function


def main():
    if not is_compiling():
        sys.exit("This compares compiled code too: install llvmlite, and unset POCKETRL_JIT.")
    agreed = True
    for mode, wrap, draws in ("eager", unchanged, DRAWS), ("compiled", jit, COMPILED_DRAWS):
        operations = [pair for seed in range(draws) for pair in compare_operations(seed, wrap)]
        others = ("layers", list(compare_layers(wrap))), ("training runs", list(compare_training(wrap)))
        for title, errors in ("operation cases", operations), *others:
            name, worst = max(errors, key=lambda pair: pair[1])
            print(f"{mode}: {len(errors)} {title}, largest difference {worst:.1e} ({name})")
            for name in sorted({name for name, error in errors if error > TOLERANCE}):
                print(f"  DISAGREES: {name}")
                agreed = False
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
