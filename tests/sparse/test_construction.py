import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitstride as js
from jitstride._runtime.threads import forced_tasks
from support import INDEX_DTYPES, assert_same, entries, random_entries

FIRST = [0, 2, 3, 4], [1, 5, 2, 4], [1.0, 1.0, 2.0, 2.0], (3, 6)


def test_csr_example():
    matrix = js.CSRTensor(*FIRST)
    assert matrix.to_dense().tolist() == [
        [0, 1, 0, 0, 0, 1],
        [0, 0, 2, 0, 0, 0],
        [0, 0, 0, 0, 2, 0],
    ]
    assert (matrix @ np.arange(6)).tolist() == [6, 4, 8]
    assert (matrix.ndim, matrix.itemsize, matrix.size, matrix.nnz) == (2, 8, 4, 4)
    assert repr(matrix) == "CSRTensor(shape=(3, 6), nnz=4, dtype=float64)"
    assert 96 <= matrix.nbytes < 200


def test_csr_example_with_an_empty_row():
    matrix = js.CSRTensor([0, 2, 2, 3], [1, 5, 4], [1.0, 1.0, 2.0], (3, 6))
    assert matrix.to_dense().tolist() == [[0, 1, 0, 0, 0, 1], [0] * 6, [0, 0, 0, 0, 2, 0]]
    assert (matrix @ np.arange(6)).tolist() == [6, 0, 8]


def test_coo_example():
    matrix = js.COOTensor([[0, 1], [1, 2]], [1, 2], (3, 4))
    assert matrix.to_dense().tolist() == [[0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]]
    assert matrix.to_csr().indptr.tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [2], [1.0], (1, 2)), r"indices\[0\] is 2.*0 <= index < 2"),
        (([0, 1], [-1], [1.0], (1, 2)), r"indices\[0\] is -1"),
        (([0, 2, 1, 2], [0, 1], [1, 1], (3, 2)), r"indptr\[2\] is 1"),
        (([0, 1], [0, 1], [1, 1], (1, 2)), r"indptr\[1\] is 1, expected the number of indices, 2"),
        (([0, 4, 0], [], [], (2, 2)), r"indptr\[2\] is 0"),
        (([1, 1], [0], [1], (1, 2)), r"indptr\[0\] is 1"),
        (([], [], [], (0, 2)), "indptr has 0 items"),
        (([0, 1], [0], [1, 2], (1, 2)), r"values has shape \(2,\)"),
        (([0, 1], [0], [1], (1, 2, 3)), r"expected \(1, 3\)"),
        (([0, 1], [[0]], [1], (1, 2)), "indices has shape"),
        (([0, 1], np.uint64([2**63]), [1], (1, 2)), "is 9223372036854775808"),
        (([0], [], [], (0, -1)), r"shape\[1\] is -1"),
        (([0], [], [], (0, 2**63)), r"shape\[1\]"),
        (([0], [], [], (0,)), "1 dimensions"),
    ],
)
def test_bad_csr_structure(arguments, message):
    with pytest.raises(ValueError, match=message):
        js.CSRTensor(*arguments)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: js.CSRTensor(FIRST[0], [1.0, 5.0, 2.0, 4.0], *FIRST[2:]), "are integers.*astype"),
        (lambda: js.COOTensor([[True, False]], [1], (2, 2)), "are integers"),
        (lambda: js.COOTensor([[0, 0]], ["a"], (2, 2)), "values has dtype"),
        (lambda: js.COOTensor([[0, 0]], np.ma.ones(1), (2, 2)), "masked"),
        (lambda: js.COOTensor([[0, 0]], [1], (2.0, 2)), "shape must be integers"),
        (lambda: js.CSRTensor(*FIRST[:3]), "missing shape"),
        (lambda: js.CSRTensor(*FIRST, js.CSRTensor(*FIRST)), "not both"),
        (lambda: js.COOTensor(coo_tensor=js.CSRTensor(*FIRST)), "must be a COOTensor"),
        (lambda: np.asarray(js.CSRTensor(*FIRST)), "toarray"),
    ],
)
def test_wrong_types(build, message):
    with pytest.raises(TypeError, match=message):
        build()


def test_bad_coo_structure():
    with pytest.raises(ValueError, match=r"transpose.*from_triplets"):
        js.COOTensor(np.zeros((2, 5), int), np.ones(5), (3, 3))
    with pytest.raises(ValueError, match=r"indices\[1, 0\] is 3"):
        js.COOTensor([[0, 0], [3, 0]], [1, 1], (3, 3))
    with pytest.raises(ValueError, match=r"cols\[1\] is -2"):
        js.COOTensor.from_triplets([0, 0], [0, -2], [1, 1], (3, 3))
    with pytest.raises(ValueError, match="rows has 2 items and cols has 1"):
        js.COOTensor.from_triplets([0, 0], [0], [1, 1], (3, 3))


@pytest.mark.parametrize(
    ("given_as", "kept_as"),
    [
        ("i2", "i2"),
        ("i4", "i4"),
        (">i4", "i4"),
        ("i8", "i8"),
        ("u1", "i2"),
        ("u2", "i4"),
        ("u8", "i8"),
    ],
)
def test_index_dtypes(given_as, kept_as):
    matrix = js.CSRTensor(np.int32(FIRST[0]), np.array(FIRST[1], given_as), *FIRST[2:])
    assert_same(matrix.indices, np.array(FIRST[1], kept_as))
    assert matrix.indptr.dtype == np.int32


def test_empty_lists():
    for matrix in (js.COOTensor([], [], (2, 0)), js.CSRTensor([0, 0, 0], [], [], (2, 0))):
        assert_same(matrix.toarray(), np.zeros((2, 0)))


def test_pattern_is_immutable_and_values_are_not():
    csr = js.CSRTensor(*FIRST)
    for indices in (csr.indptr, csr.indices, csr.to_coo().indices):
        with pytest.raises(ValueError, match="read-only"):
            indices[0] = 9
        with pytest.raises(ValueError, match="WRITEABLE"):
            indices.flags.writeable = True
    buffer, transposed = csr.values, csr.T
    csr.values *= 2
    csr.values.resize((2, 2))
    assert buffer.tolist() == [2, 2, 4, 4] and (transposed @ np.ones(3)).sum() == 12
    with pytest.raises(ValueError, match="broadcast"):
        csr.values = [1, 2]


@pytest.mark.parametrize("shares", [False, True])
def test_copy_argument(shares):
    indptr, indices, values = map(np.array, FIRST[:3])
    pairs = np.array([[0, 1], [0, 5], [1, 2], [2, 4]])
    csr = js.CSRTensor(indptr, indices, values, (3, 6), copy=not shares)
    coo = js.COOTensor(pairs, values, (3, 6), copy=not shares)
    again = js.CSRTensor(csr_tensor=csr, copy=not shares)
    held = (*csr.to_tuple()[:3], *coo.to_tuple()[:2], again.indices)
    for own, source in zip(
        held, (indptr, indices, values, pairs, values, csr.indices), strict=True
    ):
        assert np.shares_memory(own, source) == shares
    assert_same(coo @ np.arange(6.0), again @ np.arange(6.0))
    assert_same(js.COOTensor(coo_tensor=coo).to_csr().indices, indices)


def test_read_only_values_are_copied():
    matrix = js.COOTensor([[0, 0]], np.frombuffer(bytes(8)), (1, 1), copy=False)
    matrix.values += 1
    assert matrix.toarray().tolist() == [[1]]


def test_pickles_hold_public_arrays_and_are_checked():
    data = random_entries((30, 40), 200)
    plan = js.AssemblyPlan(data.rows, data.cols, data.shape)
    for matrix in (*data.both(), data.csr().T.T, data.csr().optimize(), (data.coo() * 1j).H.T):
        assert b"jitstride._" not in pickle.dumps(matrix)
        for duplicate in (pickle.loads(pickle.dumps(matrix)), copy.deepcopy(matrix)):
            assert type(duplicate) is type(matrix)
            assert_same(duplicate @ np.arange(40), matrix @ np.arange(40))
    assert_same(pickle.loads(pickle.dumps(plan)).assemble(data.values).toarray(), data.dense())
    good, bad = np.int32([77]).tobytes(), np.int32([99]).tobytes()
    stored = pickle.dumps(js.CSRTensor([0, 1], np.int32([77]), [1.0], (1, 78)), protocol=5)
    with pytest.raises(ValueError, match="is 99"):
        pickle.loads(stored.replace(good, bad))


@pytest.mark.parametrize("index_dtype", INDEX_DTYPES)
@given(data=st.data())
def test_corrupt_indices_are_refused_exactly_when_invalid(index_dtype, data):
    source = data.draw(
        entries(index_dtype=index_dtype)
        | st.just(random_entries((40, 17), 5000, "f8", index_dtype))
    )
    is_csr, (height, width), limits = data.draw(st.booleans()), source.shape, np.iinfo(index_dtype)
    parts = source.csr().to_tuple() if is_csr else source
    first, cols = parts[0].copy(), parts[1].copy()
    victim = data.draw(st.sampled_from([first, cols]))
    if victim.size:
        wild = st.integers(-2, 42) | st.sampled_from([limits.min, limits.max])
        victim[data.draw(st.integers(0, victim.size - 1))] = data.draw(wild)
    is_valid = all(0 <= col < width for col in cols.tolist())
    if is_csr:
        is_valid &= first[0] == 0 and first[-1] == cols.size and sorted(first) == list(first)
    else:
        is_valid &= all(0 <= row < height for row in first.tolist())
    build = js.CSRTensor if is_csr else js.COOTensor.from_triplets
    with forced_tasks(data.draw(st.sampled_from([1, 3, 7]))):
        if is_valid:
            matrix = build(first, cols, parts[2], source.shape)
            assert matrix.toarray().sum() == (matrix @ np.ones(width)).sum() == parts[2].sum()
        else:
            with pytest.raises(ValueError, match=r"\[\d+\] is -?\d+"):
                build(first, cols, parts[2], source.shape)
