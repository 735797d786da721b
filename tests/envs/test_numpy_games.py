"""Small games as a NumPy user writes them. The same text runs on arrays, on tensors and compiled, with one result."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pocketautograd import Tensor, jit

N = 6
RANDOM = np.random.default_rng(0)
LEDGES = np.array([[0.0, 4, 0], [3, 6, 1], [5, 9, 2.5]])  # left, right, height
CORNERS = np.array([[-5.0, -3], [5, -3], [6, 3], [-5, 4]])
RAYS = np.deg2rad(np.linspace(-60, 60, 5))


def platformer(position, velocity, keys):
    velocity = velocity.copy()
    velocity[:, 0] += np.select([keys & 1 > 0, keys >> 1 & 1 > 0], [-0.4, 0.4], default=0.0)
    velocity[:, 0] = np.copysign(np.fmax(np.abs(velocity[:, 0]) - 0.1, 0), velocity[:, 0])
    velocity -= [0, 0.5]
    x, y = np.split(position + velocity, 2, axis=1)
    lands = (
        np.logical_and(x >= LEDGES[:, 0], x <= LEDGES[:, 1]) & (position[:, 1:] >= LEDGES[:, 2]) & (y < LEDGES[:, 2])
    )
    velocity[lands.any(axis=1), 1] = 0
    y = np.maximum(y, np.where(lands, LEDGES[:, 2], -np.inf).max(axis=1, keepdims=True))
    return np.hstack([x, y]), velocity, np.floor(x).astype(int), np.isclose(velocity, 0).all(axis=-1)


def wedge(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def racing(position, heading, speed):
    heading = np.mod(heading + np.arctan(speed / 4) + np.pi, 2 * np.pi) - np.pi
    turn = np.stack([np.cos(heading), -np.sin(heading), np.sin(heading), np.cos(heading)], -1).reshape(-1, 2, 2)
    rays = np.einsum("nij,jr->nri", turn, [np.cos(RAYS), np.sin(RAYS)])[:, :, np.newaxis]
    walls, offsets = np.roll(CORNERS, -1, axis=0) - CORNERS, (CORNERS - position[:, None])[:, None]
    reach, along = wedge(offsets, walls) / wedge(rays, walls), wedge(offsets, rays) / wedge(rays, walls)
    sensors = np.nanmin(np.where((reach > 0) & (along >= 0) & (along <= 1), reach, np.nan), axis=2)
    grip = np.interp(speed, [0, 1, 3], [1.0, 0.9, 0.4])
    sector = np.digitize(np.rad2deg(np.arctan2(*position.T[::-1])), [-90, 0, 90])
    return (
        np.nan_to_num(sensors, nan=20),
        np.round(grip, 2),
        sector,
        np.arccos(np.clip(np.dot(turn[:, 0], [1, 0]), -1, 1)),
    )


def cards(noise, discard):
    deck = np.argsort(noise, axis=1)
    hand = deck[:, :5].copy()
    np.put_along_axis(hand, discard[:, None], deck[:, 5:6], axis=1)
    suits, ranks = np.divmod(hand, 13)
    counts = np.count_nonzero(ranks[..., None] == np.arange(13), axis=1)
    straight, flush = np.all(np.diff(np.sort(ranks)) == 1, axis=1), np.ptp(suits, axis=1) == 0
    held = np.sum(1 << hand, axis=1)
    return (
        -np.sort(-counts)[:, :2],
        straight | flush,
        np.isin(ranks, (10, 11, 12)).sum(1),
        np.bitwise_count(held & 8191),
    )


def match_three(board, fresh):
    def runs(board):
        starts = np.pad(
            (sliding_window_view(board, 3, axis=2) == board[..., :-2, None]).all(-1), [(0, 0), (0, 0), (0, 2)]
        )
        return starts | np.roll(starts, 1, 2) | np.roll(starts, 2, 2)

    matched, board = runs(board) | runs(board.swapaxes(1, 2)).swapaxes(1, 2), board.copy()
    board[matched] = 0
    fallen = np.take_along_axis(board, np.argsort(board != 0, axis=1, kind="stable"), axis=1)
    return np.where(fallen == 0, fresh, fallen), *np.unravel_index(matched.reshape(N, -1).argmax(1), (5, 5))


def twenty_forty_eight(board, move):
    def packed(rows):
        return np.take_along_axis(rows, np.argsort(rows == 0, kind="stable"), -1)

    rows = packed(np.choose(move[:, None, None], [np.rot90(board, k, axes=(1, 2)) for k in range(4)]))
    for i in range(3):
        pair = (rows[..., i] == rows[..., i + 1]) & (rows[..., i] > 0)
        rows[..., i] += pair
        rows[pair, i + 1] = 0
    after = np.choose(move[:, None, None], [np.rot90(packed(rows), -k, axes=(1, 2)) for k in range(4)])
    return after, np.sum(2**after, axis=(1, 2)), np.log2(np.max(2.0**after, axis=(1, 2))).astype(int)


GAMES = {
    platformer: (RANDOM.uniform(0, 3, (N, 2)), RANDOM.normal(-0.5, 1, (N, 2)), RANDOM.integers(4, size=N)),
    racing: (RANDOM.normal(size=(N, 2)), RANDOM.uniform(-3, 3, N), RANDOM.uniform(0, 4, N)),
    cards: (RANDOM.random((N, 52)), RANDOM.integers(5, size=N)),
    match_three: tuple(RANDOM.integers(1, 4, (2, N, 5, 5), np.int8)),
    twenty_forty_eight: (RANDOM.integers(3, size=(N, 4, 4)), RANDOM.integers(4, size=N)),
}


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_games_give_numpys_results(backend):
    results = jit(lambda inputs: [game(*xs) for game, xs in zip(GAMES, inputs, strict=True)])(list(GAMES.values()))
    for (game, arrays), found in zip(GAMES.items(), results, strict=True):
        for result, expected in zip(found, game(*arrays), strict=True):
            assert isinstance(result, Tensor)
            np.testing.assert_allclose(result.numpy(), expected, 1e-6, strict=True, err_msg=game.__name__)
