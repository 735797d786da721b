"""Every differentiable operation, on random shapes and axes. benchmarks/against_pytorch.py runs these too.

A case is a function of a namespace `m` and some arrays, in NumPy's spelling, so any library can run it.
"""

import numpy as np

import pocketautograd
from pocketautograd import Tensor, nn


class Ours:
    """pocketautograd's functions, losses and tensor methods under one roof."""

    def __getattr__(self, name):
        return getattr(next(home for home in (pocketautograd, nn, Tensor) if hasattr(home, name)), name)

    def layer_norm(self, x, weight, bias):
        layer = nn.LayerNorm(x.shape[-1])
        layer.weight, layer.bias = weight, bias
        return layer(x)

    def conv2d(self, x, weight, bias, stride, padding):
        layer = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2:], stride, padding, seed=0)
        layer.weight, layer.bias = weight, bias
        return layer(x)

    def max_pool2d(self, x, *window):
        return nn.MaxPool2d(*window)(x)

    def avg_pool2d(self, x, *window):
        return nn.AvgPool2d(*window)(x)


def cases(seed):
    """{name: (function, float64 arrays)}."""
    rng = np.random.default_rng(seed)
    shape = tuple(int(n) for n in rng.integers(1, 4, rng.integers(1, 4)))
    rank, axis, keep = len(shape), int(rng.integers(-len(shape), len(shape))), bool(rng.integers(2))
    axes = tuple(int(i) for i in rng.permutation(rank)[: rng.integers(1, rank + 1)])
    narrow = tuple(n if rng.random() < 0.6 else 1 for n in shape)[rng.integers(rank + 1) :]
    order = tuple(int(i) for i in rng.permutation(rank))
    n, k, p = (int(size) for size in rng.integers(1, 4, 3))
    rows, columns = rng.integers(-3, 3, 4), rng.integers(0, 2, (2, 1))
    classes, chosen = rng.integers(0, shape[-1], shape[:-1]), rng.random(shape) < 0.5
    along, signs = rng.integers(0, shape[axis], shape), rng.choice([-1.0, 1.0], shape)
    kernel, stride = (tuple(int(size) for size in rng.integers(1, 4, 2)) for _ in range(2))
    margin, image = tuple(int(rng.integers(size // 2 + 1)) for size in kernel), (2, k, 3 + n, 4)

    def real(*shapes):
        return [rng.normal(size=size) for size in shapes or [shape]]

    def positive(*shapes):
        return [rng.uniform(0.3, 1.3, size) for size in shapes or [shape]]

    def unary(name, draw=real):
        return lambda m, x: getattr(m, name)(x), draw()

    def reduction(name, over, size=shape):
        return lambda m, x: getattr(m, name)(x, over, keepdims=keep), real(size)

    reductions = ("sum", "mean", "max", "min", "var", "logsumexp")
    return {
        **{name: unary(name) for name in ("abs", "relu", "leaky_relu", "sigmoid", "softplus", "tanh", "exp")},
        **{name: unary(name) for name in ("sin", "cos", "floor", "square")},
        **{name: unary(name, positive) for name in ("log", "log1p", "sqrt", "tan")},
        **{name: reduction(name, axes) for name in reductions},
        **{f"{name} of all": unary(name) for name in ("sum", "mean", "max", "min", "var", "norm")},
        "std": reduction("std", -1, (*shape, 3)),
        "negate": (lambda m, x: -x, real()),
        "add": (lambda m, a, b: a + b, real(shape, narrow)),
        "subtract": (lambda m, a, b: a - b, real(narrow, shape)),
        "multiply": (lambda m, a, b: a * b, real(shape, narrow)),
        "divide": (lambda m, a, b: a / b, positive(narrow, shape)),
        "remainder": (lambda m, a, b: a % b, real() + positive(narrow)),
        "power": (lambda m, a, b: a**b, positive() + real(narrow)),
        "whole powers": (lambda m, x: x**1 + x**2 + x**3 + x**4 + x**5 + x**0, real()),
        "other powers": (lambda m, x: x**0.5 + x**-1.5 + 2**x, positive()),
        "numbers on the left": (lambda m, x: (2 + x) * (3 - x) + 2 * (1 / x), positive()),
        "maximum": (lambda m, a, b: m.maximum(a, b), real(shape, narrow)),
        "minimum": (lambda m, a, b: m.minimum(a, b), real(narrow, shape)),
        "clip": (lambda m, x: m.clip(x, -0.5, 0.7), real()),
        "clip by tensors": (lambda m, x, edge: m.clip(x, -edge, edge), real() + positive(narrow)),
        "where": (lambda m, a, b: m.where(a > b, a * a, b), real(shape, narrow)),
        "cumsum": (lambda m, x: m.cumsum(x, axis), real()),
        "softmax": (lambda m, x: m.softmax(x, axis), real()),
        "log_softmax": (lambda m, x: m.log_softmax(x, axis), real()),
        "matmul": (lambda m, a, b: a @ b, real((n, k), (k, p))),
        "batched matmul": (lambda m, a, b: a @ b, real((2, 1, n, k), (2, k, p))),
        "batch times matrix": (lambda m, a, b: a @ b, real((2, n, k), (k, p))),
        "vector products": (lambda m, u, a, v: (u @ a) @ v + u @ (a @ v), real((n,), (n, k), (k,))),
        "reshape": (lambda m, x: x.reshape(shape[-1], -1), real()),
        "transpose": (lambda m, x: m.transpose(x, order), real()),
        "broadcast_to": (lambda m, x: m.broadcast_to(x, (2, *shape)), real(narrow)),
        "squeeze": (lambda m, x: m.squeeze(x[None], 0), real()),
        "concatenate": (lambda m, a, b: m.concatenate([a, b, a], axis), real(shape, shape)),
        "stack": (lambda m, a, b: m.stack([a, b], axis), real(shape, shape)),
        "slice": (lambda m, x: x[1:, None, ..., ::2], real((3, 2, 3))),
        "reversed slice": (lambda m, x: x[::-1, -1], real((3, 2))),
        "repeated indexes": (lambda m, x: x[rows], real((3, 2))),
        "separated indexes": (lambda m, x: x[rows, :, columns], real((3, 2, 2))),
        "boolean mask": (lambda m, x: x[chosen], real()),
        "pick": (lambda m, x: m.pick(x, classes), real()),
        "gather": (lambda m, x: m.gather(x, axis, along), real()),
        "mse": (lambda m, a, b: m.mse(a, b), real(shape, shape)),
        "huber": (lambda m, a, b: m.huber(a, b, 0.8), real(shape, shape)),
        "hinge": (lambda m, x: m.hinge(x, signs), real()),
        "cross_entropy": (lambda m, x: m.cross_entropy(x, classes, axis=-1), real()),
        "binary cross-entropy": (lambda m, x, y: m.binary_cross_entropy_with_logits(x, y / 2), real() + positive()),
        "conv2d": (lambda m, x, w, b: m.conv2d(x, w, b, stride, margin), real(image, (p, k, *kernel), (p,))),
        "max_pool2d": (lambda m, x: m.max_pool2d(x, kernel, stride if keep else kernel, margin), real(image)),
        "avg_pool2d": (lambda m, x: m.avg_pool2d(x, kernel, stride, margin), real(image)),
        "layer_norm": (lambda m, x, w, b: m.layer_norm(x, w, b), real((n, 3), (3,), (3,))),
    }


def derivatives(m, function, inputs):
    """The result, then the first and second derivatives of a curved function of it, by `m.grad`."""
    y = function(m, *inputs)
    first = m.grad(m.sum(m.sin(y + 1)), inputs, create_graph=True)
    second = m.grad(sum(m.sum(m.sin(g + x)) for g, x in zip(first, inputs, strict=True)), inputs)
    return [y, *first, *second]
