"""Random tensor programs, and their results on each back end.

    python tests/compiler/programs.py 10000        # a long run: eager against native code, threads and C

A program is a function of its seed: it draws operations while it runs, from shapes and dtypes alone, so it is the
same program eagerly and under a tracer. Its floats stay small multiples of 1/8, on which sums are exact in any order;
an inexact operation's result is compared within rounding but isn't used again, so branches never flip on rounding.
"""

import ctypes
import operator
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import pocketautograd as pa
from pocketautograd import Tensor
from pocketautograd.compiler.backends import native
from pocketautograd.compiler.backends.c import HEADERS, print_c
from pocketautograd.compiler.backends.llvm import print_llvm
from pocketautograd.compiler.codegen import loops, regions
from pocketautograd.compiler.codegen.loops import lower
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.compiler.records import Plan
from pocketautograd.compiler.runtime import cache, schedule, team
from pocketautograd.compiler.runtime.executable import Executable
from pocketautograd.compiler.target import AVX2, AVX512, NEON, SCALAR, SSE

TARGETS = [AVX512, AVX2, NEON, SSE]  # LLVM splits or widens any of them to fit this processor
SIZES = [1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64, 70]
DTYPES = ["float32"] * 5 + ["float64", "int64", "int64", "int32", "uint8", "int16", "uint64", "bool"]
INEXACT = ["exp", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "softplus", "softmax", "log_softmax"]


class Program:
    def __init__(self, seed, length=14):
        self.seed, self.length = seed, length
        draw, numbers = random.Random(seed), np.random.default_rng(seed)
        self.sizes = draw.choices(SIZES, k=3)
        self.state = []
        for _ in range(5):
            dtype = np.dtype(draw.choice(DTYPES))
            values = numbers.integers(-8 * (dtype.kind in "fi"), 2 if dtype.kind == "b" else 9, self.shape(draw))
            self.state.append(Tensor((values / 4 if dtype.kind == "f" else values).astype(dtype)))
        self.generator = pa.Generator(seed)

    def shape(self, draw):
        shape = draw.choices(self.sizes, k=draw.choice([0, 1, 2, 2, 2, 3]))
        return tuple(shape if np.prod(shape) < 6000 else shape[:2])

    def __call__(self):
        self.draw, self.results = random.Random(-self.seed - 1), []
        pool = list(self.state)
        self.grow(pool, self.length, 0)
        return [*self.results, *pool[-4:], *self.state, self.generator.state]

    def grow(self, pool, count, depth):
        moves = [self.elementwise] * 4 + [self.view, self.view, self.reduce, self.reduce, self.product, self.index]
        moves += [self.join, self.write, self.write, self.noise, self.image, self.flow]
        moves += [self.control] * (depth < 2) + [self.inexact, self.gradient] * (depth == 0)
        for _ in range(count):
            made = self.draw.choice(moves)(self.draw.choice(pool[-6:] + pool), pool, depth)
            if made is not None and made.size < 20000:
                pool.append(made)

    def tame(self, x):
        if x.dtype.kind != "f":
            return x
        return ((x * 8).floor() / 8).clip(-4, 4)

    def partner(self, x, pool):
        """A tensor that broadcasts to x's shape."""
        fits = [
            y
            for y in pool
            if y.ndim <= x.ndim and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        y = self.draw.choice(fits or [x])
        return y if y.dtype.kind == "f" else self.small(y).astype(x.dtype)

    def small(self, x):
        return x if x.dtype.kind in "fb" else x % 5

    def floats(self, x):
        return x if x.dtype.kind == "f" else self.small(x).astype("float32")

    def elementwise(self, x, pool, depth):
        draw, y = self.draw, self.partner(x, pool)
        if y.dtype.kind == "f":
            x = self.floats(x)
        if draw.random() < 0.2:
            y = draw.choice([0, 1, 2, 3])
        choices = [operator.add, operator.sub, operator.mul, operator.lt, operator.ge, operator.eq, operator.ne]
        choices += [pa.maximum, pa.minimum, lambda a, b: pa.where(a > 0, a, b), lambda a, b: a.relu()]
        choices += [lambda a, b: abs(a), lambda a, b: -a, lambda a, b: self.small(abs(a)).astype(draw.choice(DTYPES))]
        if x.dtype.kind != "f":
            choices += [operator.floordiv, operator.mod, operator.and_, operator.or_, operator.xor]
            choices += [operator.lshift, operator.rshift, lambda a, b: ~a, lambda a, b: a * 101 - 7]
        return self.tame(draw.choice(choices)(x, y))

    def view(self, x, pool, depth):
        draw = self.draw
        sizes = list(x.shape)
        draw.shuffle(sizes)
        return draw.choice(
            [
                lambda: x.T,
                lambda: x.reshape(sizes),
                lambda: x.reshape(-1),
                lambda: x.broadcast_to((draw.choice(self.sizes[:2]), *x.shape)) if x.ndim < 3 else x.detach(),
                lambda: x[tuple(self.span(n) for n in x.shape)].clone(),
                lambda: x.unsqueeze(draw.randint(0, x.ndim)) if x.ndim < 4 else x.squeeze(),
            ]
        )()

    def span(self, n):
        draw = self.draw
        start = draw.randrange(n)
        return draw.choice(
            [slice(None), slice(None), start, slice(start, None, draw.choice([1, 2, -1])), slice(start + 1)]
        )

    def key(self, x, pool):
        draw = self.draw
        source = draw.choice(pool)
        source = source if source.size < 80 else source.reshape(-1)[:9]
        positions = (source * 4).astype("int64") if source.dtype.kind == "f" else source.astype("int64")
        return tuple(positions % (2 * n) - n if draw.random() < 0.6 else self.span(n) for n in x.shape)

    def index(self, x, pool, depth):
        made = x[self.key(x, pool)].clone()
        return made if made.ndim < 5 else None

    def reduce(self, x, pool, depth):
        draw = self.draw
        name = draw.choice(["sum", "sum", "max", "min", "argmax", "argmin", "any", "all", "cumsum"])
        axis = draw.choice([None, *range(x.ndim)])
        if name == "cumsum":
            return self.tame(x.cumsum(axis))
        if not name.startswith("arg") and draw.random() < 0.3:
            axis = tuple(draw.sample(range(x.ndim), draw.randint(0, x.ndim)))
        return self.tame(getattr(x, name)(axis, keepdims=draw.random() < 0.5))

    def product(self, x, pool, depth):
        if not 0 < x.ndim < 4 or x.shape[-1] > 300:
            return None
        fits = [y for y in pool if y.ndim in (1, 2) and y.shape[0] == x.shape[-1]]
        fits += [y.T for y in pool if y.ndim == 2 and y.shape[1] == x.shape[-1]]
        y = self.draw.choice([*fits, x if x.ndim == 1 else x.transpose(-1, -2)])
        if x.size // x.shape[-1] * (y.size // x.shape[-1]) > 20000:
            return None
        made = self.floats(x) @ self.floats(y) if self.draw.random() < 0.8 or y.dtype != x.dtype else x @ y
        return self.tame(made) if made.dtype.kind == "f" else made

    def join(self, x, pool, depth):
        parts = [x, *(self.partner(x, pool).broadcast_to(x.shape) for _ in range(self.draw.randint(1, 3)))]
        parts = [self.floats(part) for part in parts] if any(part.dtype.kind == "f" for part in parts) else parts
        if x.ndim and self.draw.random() < 0.5:
            return pa.concatenate(parts, self.draw.randrange(x.ndim))
        return pa.stack(parts, self.draw.randint(0, x.ndim)) if x.ndim < 3 else None

    def write(self, x, pool, depth):
        if self.draw.random() < 0.6:
            x = self.draw.choice(self.state)
        key = self.key(x, pool) if self.draw.random() < 0.5 else ()
        part = x[key]
        if part.size > 20000:
            return
        value = self.partner(part, pool)
        x[key] = value if x.dtype.kind in "fib" else abs(value)

    def noise(self, x, pool, depth):
        return (
            self.generator.integers(5, x.shape)
            if self.draw.random() < 0.5
            else self.tame(self.generator.uniform(x.shape))
        )

    def control(self, x, pool, depth):
        draw, seeds = self.draw, [self.draw.random(), self.draw.random()]
        scalar = (x > 0).sum()

        def body(seed, *counter):
            self.draw = random.Random(seed)
            inner = [*pool, *counter]
            self.grow(inner, 4, depth + 1)
            self.write(self.draw.choice(pool), inner, depth)
            return (inner[-1] > 1).any() if counter and seed < 0.4 else None

        if draw.random() < 0.5:
            pa.loop(scalar % 4, lambda i: body(seeds[0], i))
        else:
            pa.when(scalar % 2 == 0, lambda: body(seeds[0]), (lambda: body(seeds[1])) if seeds[1] < 0.5 else None)
        self.draw = draw

    def image(self, x, pool, depth):
        """A convolution or a pooling of small whole numbers, and its gradients."""
        draw = self.draw
        n, channels, outputs = draw.choices([1, 2, 3, 8, 19], k=3)
        kernel, stride = (draw.choices([1, 2, 3], k=2) for _ in range(2))
        shape = (n, draw.randint(3, 9), draw.randint(3, 9), channels)
        image = self.generator.integers(3, shape).astype("float32") + (x > 0).any()
        image = image.transpose(0, 3, 1, 2) if draw.random() < 0.5 else image.reshape(n, channels, *shape[1:3])
        leaves, padding = [Tensor(image, requires_grad=True)], [draw.randint(0, size // 2) for size in kernel]
        if draw.random() < 0.3:
            layer = pa.nn.MaxPool2d(kernel, draw.choice([stride, None]), padding)
        else:
            layer = pa.nn.Conv2d(channels, outputs, kernel, stride, padding, bias=False, seed=0)
            layer.weight = Tensor(self.generator.integers(3, layer.weight.shape) - 1.0, requires_grad=True)
            leaves.append(layer.weight)
        y = layer(leaves[0]).relu()
        made = [y.detach(), *pa.grad((y * (self.generator.integers(3, y.shape) - 1)).sum(), leaves)]
        self.results.extend(made * (depth == 0))
        return self.tame(draw.choice(made))

    def flow(self, x, pool, depth):
        """Nested `scan`s and `cond`s, and the gradients that cross them."""
        draw, seed, length = self.draw, self.draw.random(), self.draw.randint(1, 3)
        if x.size > 600:
            return None
        first, weight = (
            Tensor(self.floats(y).astype("float64"), requires_grad=True) for y in (x, self.partner(x, pool))
        )

        def mix(a, b, level, seed):
            choose = random.Random(seed)
            inner, other, kind = choose.random(), choose.random(), choose.randrange(4 if level < 2 else 2)
            if kind < 2:
                return (a * b + weight if kind else pa.where(a > b, a * weight, b - self.generator.integers(2))).clip(
                    -1, 1
                )
            if kind == 2:
                branches = (lambda c: mix(c, b, level + 1, inner)), (lambda c: mix(b, c, level + 1, other))
                return pa.cond((a > 0).sum() % 2 == 0, *branches, a)
            steps = pa.stack([a, b, -a][:length])
            last, ys = pa.scan(lambda c, y: (mix(c, y, level + 1, inner), c * b), a, steps, reverse=other < 0.5)
            return (last + ys[0]).clip(-1, 1)

        y = mix(first, (first * weight).floor(), 0, seed)
        made = [y.detach(), *pa.grad(y.sum(), [first, weight])]
        self.results.extend(made * (depth == 0))
        return self.tame(draw.choice(made))

    def inexact(self, x, pool, depth):
        x, name = self.floats(x), self.draw.choice([*INEXACT, "truediv", "floordiv", "mod", "pow"])
        if name not in INEXACT:
            self.results.append(getattr(operator, name)(x, self.floats(self.partner(x, pool))))
        elif x.ndim or "softmax" not in name:
            self.results.append(getattr(x, name)())

    def gradient(self, x, pool, depth):
        leaf = Tensor(self.floats(x), requires_grad=True)
        y = leaf
        for _ in range(2):
            made = self.draw.choice([self.view, self.index, self.join])(y, pool, depth)
            y = made if made is not None and made.requires_grad and made.size < 20000 else y
        if y.ndim == 2 and max(y.shape) < 200:
            y = (y @ y.T).relu()
        self.results.extend(pa.grad((y * self.floats(self.partner(y, pool))).sum(), [leaf]))


def processor_for(target):
    """An older x86 with `target`'s vectors, if this one can run its code; otherwise this processor."""
    host = native.host()
    if host.target in (AVX512, AVX2) and target in (AVX2, SSE):
        return host._replace(name="haswell" if target == AVX2 else "x86-64", features="")
    return host


def eager(seed):
    with np.errstate(all="ignore"):
        return [x.numpy() for x in Program(seed)()]


class Traced:
    """A program's trace, with memory to run it in."""

    def __init__(self, seed, program=None):
        self.seed, program, tracer = seed, program or Program(seed), Tracer()
        with tracer.active():
            self.outputs = [tracer.output(x).slot for x in program()]
        self.graph, self.tensors = tracer.graph, tracer.tensors

    def memory(self):
        pairs = zip(self.graph.variables, self.tensors, strict=True)
        return [np.zeros(v.shape, v.dtype) if t is None else np.array(t.numpy(), order="C") for v, t in pairs]

    def run(self, function, *extra):
        arrays = [*self.memory(), *extra]
        table = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        assert function(table) == 0, f"program {self.seed} failed"
        return [arrays[slot] for slot in self.outputs]

    def native(self, target):
        program = lower(self.graph, target)
        text = print_llvm(program, len(self.tensors), target.lanes * 32)
        code = native.Code(native.assemble(text, processor_for(target)), 0)
        return self.run(code.run, np.full(program.arenas[None] + 1, 0xFF, np.uint8))

    def c(self):
        name = f"program{self.seed}"
        source = print_c(lower(self.graph, SCALAR), name, "void **table", lambda slot: f"table[{slot}]")
        return f"{source}\nint run{self.seed}(void **table) {{ return {name}(table); }}\n"


def compare(seed, expected, results, backend):
    for i, (want, got) in enumerate(zip(expected, results, strict=True)):
        label = f"program {seed}, result {i}, {backend}"
        assert (want.dtype, want.shape) == (got.dtype, got.shape), label
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6, err_msg=label)
        else:
            np.testing.assert_array_equal(got, want, err_msg=label)


def check_native(seeds):
    for seed in seeds:
        target = TARGETS[seed % len(TARGETS)]
        compare(seed, eager(seed), Traced(seed).native(target), target)


@contextmanager
def keen_threads():
    """Divide every loop and share every region, however small, and keep the threads awake."""
    changes = {
        loops: {"LEAST_DIVISIBLE": 0},
        regions: {"LEAST_CYCLES": 1},
        schedule: {"LEAST_SHARE": 1, "LEAST_PART": 1, "LEAST_GAIN": 0, "LATENCY": 1, "TRANSFER": 0},
        cache: {"_compiler_digest": lambda: b"keen"},
    }
    team.workers()
    with ExitStack() as patches:
        for module, values in changes.items():
            patches.enter_context(mock.patch.multiple(module, **values))
        yield


def insist(executable):
    """Have each region use its threads at the next call. Returns the plans."""
    found = [plan for plans in executable.plans.values() for plan in plans.words if plan is not None]
    for plan in found:
        plan[Plan.timings] = plan[Plan.credit] = plan[Plan.usual] = 2**40
    return found


def check_threads(seeds, repeats=10):
    """Returns how many times threads shared a region."""
    shared = 0
    for seed in seeds:
        program, tracer = Program(seed), Tracer()
        with tracer.active():
            slots = [tracer.output(x).slot for x in program()]
        with keen_threads():
            executable = Executable(tracer)
            run, start = executable.runner(), [(x.data, x.numpy()) for x in tracer.tensors if x is not None]
            run()
            compare(seed, eager(seed), [executable.arrays[slot] for slot in slots], "divided loops")
            alone = [executable.arrays[slot].tobytes() for slot in slots]
            with pa.threads(2 + seed % 3):
                runs, helped, plans, deadline = 0, 0, [], time.monotonic() + 0.5
                # A run never waits for a thread, and on a busy machine one may be slow to start.
                while runs < repeats or (plans and not helped and time.monotonic() < deadline):
                    for live, first in start:
                        live[...] = first
                    run()
                    assert [executable.arrays[slot].tobytes() for slot in slots] == alone, f"program {seed}, threads"
                    plans = insist(executable)
                    runs, helped = runs + 1, sum(plan[Plan.shared] for plan in plans)
        shared += helped
    return shared


def check_c(seeds):
    traces = [Traced(seed) for seed in seeds]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "programs.c"), Path(folder, "programs.so")
        source.write_text(HEADERS + "".join(trace.c() for trace in traces))
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        loaded = ctypes.CDLL(str(library))
        for trace in traces:
            compare(trace.seed, eager(trace.seed), trace.run(loaded[f"run{trace.seed}"]), "C")


if __name__ == "__main__":
    total = int(sys.argv[1])
    for first in range(0, total, 50):
        batch = range(first, min(first + 50, total))
        check_native(batch)
        check_threads(batch)
        check_c(batch)
        print(f"{batch.stop} programs agree", flush=True)
