"""`einsum`, `tensordot` and `matmul`, against NumPy's own loop."""

import numpy as np
import pytest

import jitstride as js
from support import assert_same, generators, random_view, small_numbers

M = js.arange(4.0).view(2, 2)
RARER = ["c16", "i8", "?", "f2", "f4 f8 i2", "c8 f4", ">f8 u1", "g"]


def random_equation(rng, dtypes):
    extents, terms = {}, rng.choice([300, 100_000, 2_000_000])
    for letter in rng.permutation(list("abcdeFG"))[: rng.integers(1, 8)]:
        extents[letter] = int(max(1, min(rng.choice([1, 2, 3, 5, 8, 17, 40, 150]), terms)))
        terms /= extents[letter]
    inputs, arrays = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 2, 3, 4])):
        letters = rng.permutation([*extents])[: rng.integers(0, 6) or 3].tolist()
        shape = [extents[letter] if rng.random() < 0.95 else 1 for letter in letters]
        if rng.random() < 0.1 and np.prod(shape) * shape[0] < 1e6:
            letters, shape = [*letters, letters[0]], [*shape, shape[0]]
        inputs.append("".join(letters))
        arrays.append(random_view(rng, shape, rng.choice(dtypes.split())))
    output = "".join(c for c in rng.permutation(sorted({*"".join(inputs)})) if rng.random() < 0.6)
    return ",".join(inputs) + "->" + output, arrays


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "dtypes", ["f8", "f4", *(pytest.param(d, marks=pytest.mark.slow) for d in RARER)]
)
def test_random_equations(dtypes, tasks):
    for rng in generators(100):
        equation, arrays = random_equation(rng, dtypes)
        result, dtype = js.einsum(equation, *arrays), np.result_type(*arrays)
        wide = np.promote_types(dtype, "f8") if dtype.kind in "fc" else dtype
        expected = np.einsum(equation, *(array.astype(wide) for array in arrays))
        assert result.dtype.char == dtype.char and (len(arrays) == 1 or result.is_contiguous())
        error = {"e": 1e-3, "f": 1e-5, "F": 1e-5}.get(dtype.char, 0)
        np.testing.assert_allclose(
            result.numpy().astype(wide),
            expected.astype(dtype).astype(wide),
            error,
            err_msg=equation,
            strict=True,
        )


@pytest.mark.parametrize("dtype", ["f8", "c8", "i4"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((300, 200), (200, 90)),
        ((200,), (200, 90)),
        ((300, 200), (200,)),
        ((40_000,), (40_000,)),
        ((7, 30, 90), (90, 20)),
        ((50, 1, 9, 8), (60, 8, 7)),
        ((3000, 3, 3), (3000, 3, 3)),
        ((2, 90, 100), (2, 100, 80)),
        ((3,), (3,)),
        ((0, 5, 3), (3, 9000)),
        ((20_000, 0), (0, 2)),
        ((20_000, 1), (1, 2)),
    ],
    ids=str,
)
def test_matmul(shapes, dtype):
    for rng in generators(4):
        a, b = (random_view(rng, shape, dtype) for shape in shapes)
        for result in js.matmul(a, b), js.from_numpy(a) @ b:
            assert type(result) is js.Tensor and result.is_contiguous()
            assert_same(result, a @ b)


def test_tensordot():
    a, b = small_numbers((20, 30, 20)), small_numbers((30, 20, 9))
    for dims in 2, ([0, 1], [1, 0]), (-1, 1), ([], []):
        assert_same(js.tensordot(a, b[..., :2], dims), np.tensordot(a, b[..., :2], dims))
    assert_same(js.tensordot(a, b), js.tensordot(a, b, axes=2))
    for dims in 1, 4, -1, ([0, 0], [1, 1]), ([0], [1, 0]), (0, 1, 2):
        with pytest.raises(RuntimeError):
            js.tensordot(a, b, dims)


def test_forms_of_einsum():
    a, b = small_numbers((2, 1, 3, 4)), small_numbers((5, 4, 3), seed=1)
    for equation in "...ij,...jk", " ...ij, ...ji -> ...", "...iZ,kZi", "a...j,...jk->k...a":
        if equation[0] == "a":
            a = a[:, :, :1]
        assert_same(js.einsum(equation, a, b), np.einsum(equation, a, b))
    assert js.einsum("ii->", M).item() == js.einsum("ii", M).item() == 3
    assert js.einsum("...->", M).item() == 6 and js.einsum(",i", 2, [1, 2]).tolist() == [2, 4]
    for result in (
        js.einsum("ij,jk", [M, M]),
        js.einsum(M, [0, 1], M, [1, 2]),
        js.einsum(M, [..., 1], M, [1, 2], [..., 2]),
    ):
        assert result.tolist() == [[2, 3], [6, 11]]
    assert js.einsum(M, [1, 0]).tolist() == M.T.tolist()
    assert js.einsum(",".join("i" * 70), *[[1.0, -1.0]] * 70).item() == 2
    js.einsum("ii->i", t := M.clone()).fill_(9)
    assert js.einsum("ij,kj", t, t, out=t) is t and t.tolist() == [[82, 27], [27, 85]]
    assert not js.shares_memory(js.einsum("ij->j", row := js.ones(1, 50_000)), row)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "subscript j has extent 2, and then 3 in operand 1"),
        ("ij,kk", "subscript k has extent 3, and then 2"),
        ("...,...", "axis -2 of '...' has extent 2"),
        ("ij", "names 1 operands, but got 2"),
        ("i,jk", "do not fit operand 0"),
        ("ijk...,lm", "do not fit operand 0"),
        ("ij,kl->m", "m .* belongs to no operand"),
        ("ij,kl->ii", "i .* is repeated"),
        ("i1,kl", "hold '1'"),
        ("i..,kl", "hold '.'"),
    ],
)
def test_bad_subscripts(equation, message):
    with pytest.raises(RuntimeError, match=message):
        js.einsum(equation, M, js.ones(3, 2))


@pytest.mark.parametrize("shapes", [((2, 3), (1, 3)), ((), (2,)), ((2, 2, 2), (3, 2, 2))])
def test_bad_shapes_for_matmul(shapes):
    with pytest.raises(RuntimeError, match=r"shapes \("):
        js.zeros(shapes[0]) @ js.zeros(shapes[1])


def test_opt_einsum():
    opt_einsum = pytest.importorskip("opt_einsum")
    equation, shapes = "abc,cd,bde,ae,e->da", [(9, 8, 7), (7, 6), (8, 6, 5), (9, 5), (5,)]
    arrays = [small_numbers(shape) for shape in shapes]
    for operands in arrays, [*map(js.from_numpy, arrays)]:
        assert_same(
            opt_einsum.contract(equation, *operands, backend="jitstride"),
            np.einsum(equation, *arrays),
        )
    assert opt_einsum.contract("ij,jk->ki", M, M).tolist() == [[2, 6], [3, 11]]
