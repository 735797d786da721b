"""One-hot inputs and sparse tables give the numbers of their dense definitions."""

import numpy as np
import pytest

from pocketautograd import Tensor, concatenate, jit, nn, optim, zeros

ROWS = [[3, 7, 3, 90], [7, 1, 1, 1], [3, 99, 0, 7]]


def test_one_hot_columns_beside_plain_ones_are_a_gather(backend):
    layer, indices = nn.Linear(402, 5, seed=0), np.array([[0, 199], [7, 7], [-1, 200], [7, 3]])
    plain = np.float32([[1, 2], [3, 4], [5, 6], [0, -1]])

    @jit
    def step(indices, plain):
        (y := layer(concatenate([plain, nn.one_hot(indices, 200)], axis=1))).sin().sum().backward()
        return y.detach()

    x = np.hstack([plain, (indices[..., None] == np.arange(200)).reshape(4, 400)])
    y = x @ layer.weight.numpy() + layer.bias.numpy()
    np.testing.assert_allclose(step(indices, plain).numpy(), y, atol=1e-6)
    np.testing.assert_allclose(layer.weight.grad.numpy(), x.T @ np.cos(y), atol=1e-5)
    assert backend == "eager" or "matmul" not in step.show("simplify", indices, plain)


@pytest.mark.parametrize("kind", ["adam", "momentum"])
def test_a_sparse_table_is_updated_in_the_rows_that_were_used(backend, kind):
    table = nn.Embedding(100, 4, seed=0, sparse=True, dtype=np.float64)
    options = {"lr": 0.1, "weight_decay": 0.01}
    optimizer = (
        optim.Adam(table.parameters(), **options)
        if kind == "adam"
        else optim.SGD(table.parameters(), momentum=0.9, **options)
    )

    @jit
    def step(rows):
        optimizer.zero_grad()
        ((table(rows) ** 2).sum() + table(rows[:1]).sum()).backward()
        optim.clip_grad_norm(table.parameters(), 2.0)
        optimizer.step()

    weight, (mean, square) = table.weight.numpy(), np.zeros((2, 100, 4))
    for t, rows in enumerate(ROWS, 1):
        step(Tensor(rows))
        gradient, used = 2 * weight * np.bincount(rows, minlength=100)[:, None], np.unique(rows)
        gradient[rows[0]] += 1
        g = gradient[used] * 2 / (np.linalg.norm(gradient) + 1e-6) + 0.01 * weight[used]
        mean[used] = 0.9 * mean[used] + (0.1 * g if kind == "adam" else g)
        square[used] = 0.999 * square[used] + 0.001 * g**2
        adam = mean[used] / (1 - 0.9**t) / (np.sqrt(square[used] / (1 - 0.999**t)) + 1e-8)
        weight[used] -= 0.1 * (adam if kind == "adam" else mean[used])
        np.testing.assert_allclose(table.weight.numpy(), weight, rtol=1e-6)


def test_a_sparse_table_with_a_dense_gradient_moves_every_row_that_has_one(backend):
    table = nn.SparseParameter(np.float32([[1, 2], [0, 0], [3, 4]]))
    optimizer = optim.SGD([table], lr=0.25)

    @jit
    def step():
        (table**2).sum().backward()
        optimizer.step()

    step()
    assert table.tolist() == [[0.5, 1], [0, 0], [1.5, 2]]


def test_a_compiled_sparse_update_has_no_loop_over_the_whole_table():
    table = nn.Embedding(4321, 8, seed=0, sparse=True)
    optimizer = optim.Adam(table.parameters())

    @jit
    def step(rows):
        table(rows).sum().backward()
        optim.clip_grad_norm(table.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    assert "4321, 8" not in step.show("simplify", zeros(5, np.int64))
