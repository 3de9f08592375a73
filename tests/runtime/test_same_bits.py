"""Every parallel kernel gives the same bits however its work is cut."""

import numpy as np
import pytest

import jitstride as js
from jitstride._gallery import grid_operator
from jitstride._runtime.threads import forced_tasks
from support import assert_same_bits, noise, random_entries

DATA = random_entries((700, 700), 70_000, order="hub")._replace(values=noise(70_000))
VECTOR, BLOCK = noise(700, seed=1), noise((700, 3), seed=2)
WIDE, GRID = noise((700, 19)), grid_operator(17)
CUBE = js.from_numpy(noise((90, 100, 110)))
VIEWS = CUBE, CUBE.permute(2, 0, 1)[::2]
OPERATIONS = {
    "dense reductions": lambda: [
        f(dim) for t in VIEWS for f in (t.sum, t.var) for dim in (0, 2, (0, 1), None)
    ],
    "batched products": lambda: [
        js.matmul(noise((2000, m, 9), "c16"), noise((2000, 9, n), "c16"))
        for m, n in ((1, 1), (1, 9), (9, 1), (9, 9))
    ],
    "pointwise": lambda: [(t.exp() * t + t.tanh()).softmax(1) for t in VIEWS],
    "contractions": lambda: [
        js.einsum(f"ijk,ijl->{kept}", t, t) for t in VIEWS for kept in ("ikl", "kl", "ij")
    ],
    "copies": lambda: [js.ascontiguousarray(v) for v in (BLOCK.T, BLOCK[::-1], DATA.dense().T)],
    "to_csr": lambda: DATA.coo().to_csr().to_tuple()[:3],
    "to_coo": lambda: DATA.csr().to_coo().coalesce().to_tuple()[:2],
    "assembly": lambda: [js.AssemblyPlan(*DATA[:2], DATA.shape).assemble(DATA.values).values],
    "densify": lambda: [matrix.toarray() for matrix in DATA.both()],
    "products": lambda: [m @ x for m in (*DATA.both(), DATA.csr().T) for x in (VECTOR, BLOCK)],
    "scaled": lambda: [m.mv(VECTOR, out=VECTOR.copy(), alpha=0.3, beta=0.7) for m in DATA.both()],
    "sum": lambda: (DATA.csr() + DATA.csr().T).to_tuple()[:3],
    "sparse product": lambda: (DATA.csr()[:50] @ DATA.csr()).to_tuple()[:3],
    "product on a grid": lambda: (GRID @ GRID).to_tuple()[:3],
    "sampled product": lambda: [m.sampled_mm(WIDE, WIDE.T).values for m in DATA.both()],
    "extremes": lambda: [
        DATA.csr().maximum(DATA.csr().T).values,
        *(DATA.csr().argmax(axis) for axis in (0, 1, None)),
    ],
    "selection": lambda: DATA.csr()[::-2, [5, 1, 5]].to_tuple()[:3],
    "reductions": lambda: [
        f(axis) for m in DATA.both() for f in (m.sum, m.var) for axis in (0, 1, None)
    ],
    "ufuncs": lambda: [np.tanh(m * VECTOR).values for m in DATA.both()],
    "softmax": lambda: [DATA.csr().softmax().values],
    "axpby": lambda: [js.linalg.axpby(0.3, DATA.values, 0.7, np.ones(70_000))],
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_same_bits(name):
    results = []
    for count in (1, 2, 3, 7, 64):
        with forced_tasks(count):
            results.append(OPERATIONS[name]())
    for result in results[1:]:
        for array, first in zip(result, results[0], strict=True):
            assert_same_bits(array, first)
