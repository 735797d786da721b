"""NumPy's functions are made of primitives, so they print as C and ONNX with no code of their own."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from pocketautograd import Tensor
from pocketautograd.compiler.backends.c import HEADERS

X = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)
X[0] = [0, -0.0, 2.5, 2.5, -0.5, 1]


def sample(x):
    angles = [np.arctan2(x, x[:, ::-1]), np.arccos(np.tanh(x)), np.hypot(x, 1e30), np.linalg.norm(x, axis=1)]
    orders = [np.sort(x), np.argsort(np.round(x)), np.interp(x, [-1, 0, 2], [0, 3, 1]), np.median(x, axis=1)]
    shapes = [
        np.roll(x, -2, 1),
        np.pad(x, [(0, 0), (1, 2)]),
        np.tile(x, 2),
        np.cumprod(x, 1),
        np.einsum("ni,nj->nij", x, x),
    ]
    return [*angles, *orders, *shapes, np.log2(abs(x) + 1), np.isin(np.trunc(x), [0, 2]), np.select([x > 1], [x], -1)]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_gives_the_eager_results(programs, tmp_path):
    x, long = Tensor(X), Tensor(np.cos(np.arange(300)))
    trace = programs.Traced(0, lambda: [*sample(x), np.sort(long)])
    (tmp_path / "sample.c").write_text(HEADERS + trace.c())
    subprocess.run(
        ["cc", "-std=c99", "-shared", "-fPIC", "sample.c", "-o", "sample.so", "-lm"], cwd=tmp_path, check=True
    )
    results = trace.run(ctypes.CDLL(str(tmp_path / "sample.so")).run0)
    programs.compare(0, [y.numpy() for y in sample(x)] + [np.sort(long.numpy())], results, "C")


def test_onnx_gives_the_eager_results(programs):
    onnxruntime = pytest.importorskip("onnxruntime")
    from pocketautograd.compiler.backends.onnx import print_onnx

    model = print_onnx(lambda x: {f"y{i}": y for i, y in enumerate(sample(x))}, {"x": ((6,), np.float32)})
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    programs.compare(0, [y.numpy() for y in sample(Tensor(X))], results, "ONNX")
