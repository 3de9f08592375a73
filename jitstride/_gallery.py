"""Seeded matrices to measure with, for the command line and the asv benchmarks."""

import itertools
import math
from typing import Any

import numpy as np

from jitstride._sparse.matrices import COOTensor, CSRTensor


def grid_operator(
    side: int, corners: bool = False, unknowns: int = 1, constant: bool = False
) -> CSRTensor:
    """Return a positive definite operator on a cubic grid: 7 points, or 27 with corners."""
    nodes = np.arange(side**3, dtype=np.int32).reshape(side, side, side)
    firsts, seconds = [], []
    for step in itertools.product((-1, 0, 1), repeat=3):
        if step >= (0, 0, 0) and (corners or sum(map(abs, step)) <= 1):
            firsts.append(nodes[tuple(slice(max(0, -d), side - max(0, d)) for d in step)].ravel())
            seconds.append(nodes[tuple(slice(max(0, d), side - max(0, -d)) for d in step)].ravel())
    down, across = np.divmod(np.arange(unknowns**2, dtype=np.int32), unknowns)
    rows = (np.concatenate(firsts)[:, None] * unknowns + down).ravel()
    cols = (np.concatenate(seconds)[:, None] * unknowns + across).ravel()
    rows, cols = rows[rows < cols], cols[rows < cols]
    weights = (
        np.ones(rows.size) if constant else np.random.default_rng(1).uniform(0.5, 1, rows.size)
    )
    size = side**3 * unknowns
    diagonal = np.bincount(rows, weights, size) + np.bincount(cols, weights, size) + 0.01
    own = np.arange(size, dtype=np.int32)
    triplets = np.r_[rows, cols, own], np.r_[cols, rows, own], np.r_[-weights, -weights, diagonal]
    return COOTensor.from_triplets(*triplets, (size, size), copy=False).to_csr()


def random_edges(nodes: int, degree: int, hubs: bool = False) -> COOTensor:
    """Return weighted edges in random order, whose ends are uniform or crowd on a few hubs."""
    rng = np.random.default_rng(2)
    ends = (nodes * rng.random((2, nodes * degree)) ** (3 if hubs else 1)).astype(np.int32)
    cols = rng.permutation(nodes).astype(np.int32)[ends[1]]
    return COOTensor.from_triplets(ends[0], cols, rng.random(cols.size), (nodes, nodes))


def permuted_array(dtype: str, shape: tuple[int, ...], order: tuple[int, ...]) -> np.ndarray:
    """Return a view, with its axes reordered, of an array of varied values."""
    values = np.resize(np.arange(251).astype(dtype), math.prod(shape))
    return values.reshape(shape).transpose(order)


def power_method(matrix: Any, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Multiply and normalise as a user's script would; return the last vector and its product."""
    x, y = start, matrix @ start
    with np.errstate(all="ignore"):
        for _ in range(steps - 1):
            y /= np.linalg.norm(y)
            x, y = y, matrix @ y
    return x, y
