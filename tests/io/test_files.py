import os
import pickle
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from matplotlib.figure import Figure

import jitstride as js
from support import (
    VALUE_DTYPES,
    assert_matches_scipy,
    assert_same,
    assert_same_bits,
    random_bits,
    random_entries,
)

DATA = random_entries((6, 8), 40)


@pytest.mark.parametrize("suffix", [".mtx", ".MTX.gz", ".mtx.bz2", ".npz"])
@pytest.mark.parametrize("dtype", VALUE_DTYPES)
def test_values_round_trip_exactly(tmp_path, suffix, dtype):
    values = np.arange(900) % 3 == 0 if dtype == "?" else random_bits(900, dtype)
    values = np.where(
        np.isnan(values), np.full(1, np.inf).astype(dtype) if dtype[0] in "fc" else values, values
    )
    matrix = js.CSRTensor([0, 900, 900], np.arange(900, dtype="i4"), values, (2, 901))
    js.save(path := tmp_path / f"a{suffix}", matrix)
    loaded = js.load(str(path))
    assert loaded.shape == (2, 901) and loaded.values.tolist() == values.tolist()
    assert suffix != ".npz" or loaded.dtype == dtype
    assert dtype[0] != "u" or loaded.dtype.kind == "u"


def test_signs_of_zero_round_trip(tmp_path, tasks):
    real = np.array([[-0.0, 0.0, -1.0], [0.0, -0.0, -0.0]] * 9)
    for dense in (real, real.reshape(-1, 6).view("c16")):
        js.save(tmp_path / "a.mtx", dense)
        assert_same_bits(js.load(tmp_path / "a.mtx"), dense)
    js.save(tmp_path / "a.mtx", js.CSRTensor([0, 1], [0], [-0.0], (1, 1)))
    assert_same_bits(js.load(tmp_path / "a.mtx").values, [-0.0])


def test_the_largest_indices_round_trip(tmp_path):
    A = js.CSRTensor([0, 2], [10**18, 2**63 - 2], [1.0, 2.0], (1, 2**63 - 1))
    js.save(tmp_path / "a.mtx", A)
    assert js.load(tmp_path / "a.mtx").indices.tolist() == A.indices.tolist()


def test_a_matrix_too_tall_for_csr_is_written(tmp_path):
    tall = js.COOTensor([[2**39, 7]], [1.5], (2**40, 8))
    for A in (tall, js.CSRTensor([0] * 8 + [1], [2**39], [1.5], (8, 2**40)).T, tall.to_scipy()):
        js.save(tmp_path / "a.mtx", A)
        js.save(tmp_path / "a.npz", A)
        assert tall == scipy.io.mmread(tmp_path / "a.mtx", spmatrix=False)
        assert tall == sp.load_npz(tmp_path / "a.npz")


@pytest.mark.parametrize("dense", [[[0, 2**63 - 1]], [[0, 0]], [[0, 2**63]]])
def test_unsigned_values_are_written_as_integers_where_they_fit(tmp_path, dense):
    dense, path = np.uint64(dense), tmp_path / "a.mtx"
    for A in (dense, js.CSRTensor.from_dense(dense)):
        js.save(path, A)
        assert path.read_text().split()[3] == "unsigned-" * int(dense.max() >> 63) + "integer"
        loaded = js.load(path)
        assert_same(loaded if A is dense else loaded.toarray(), dense)


def test_scipy_reads_what_we_write(tmp_path):
    for matrix in (*DATA.both(), DATA.csr().T.to_csr().T, DATA.scipy()):
        js.save(tmp_path / "a.npz", matrix)
        js.save(tmp_path / "a.mtx.gz", matrix)
        assert_matches_scipy(DATA.coo().to_csr(), sp.load_npz(tmp_path / "a.npz"))
        assert_same(scipy.io.mmread(tmp_path / "a.mtx.gz", spmatrix=False).toarray(), DATA.dense())


@pytest.mark.parametrize("dense", [DATA.dense().T, np.ones((2, 2), int), np.ones((0, 2), "c16")])
def test_dense_and_empty_matrices(tmp_path, dense):
    js.save(tmp_path / "dense.mtx", js.tensor(dense))
    js.save(tmp_path / "empty.mtx", js.CSRTensor.from_dense(0 * dense))
    assert_same(js.load(tmp_path / "dense.mtx"), dense)
    assert_same(js.load(tmp_path / "empty.mtx").toarray(), 0 * dense)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_we_read_what_scipy_writes(tmp_path, layout):
    sp.save_npz(tmp_path / "a.npz", DATA.scipy().asformat(layout))
    assert_same(js.load(tmp_path / "a.npz").toarray(), DATA.dense())


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_npz_never_unpickles(tmp_path):
    trap, path = MakesAFolder(tmp_path / "unpickled"), tmp_path / "a.npz"
    np.savez(path, format=np.array([trap]))
    with pytest.raises(ValueError, match="pickle"):
        js.load(path)
    path.write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match="not a zip"):
        js.load(path)
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [7]}, r"indices\[0\] is 7"),
        ({"indices": [0.5]}, "integers"),
        ({"format": "coo"}, "no array 'row'"),
        ({"format": "lil"}, "'lil'"),
        ({"shape": [1]}, "1 dimensions"),
        ({"format": "bsr", "data": [[[1.0]]], "indices": [7]}, r"indices\[0\] is 7"),
    ],
)
def test_npz_is_checked(tmp_path, change, message):
    arrays = {"format": "csr", "shape": [1, 2], "indptr": [0, 1], "indices": [0], "data": [1.0]}
    np.savez(tmp_path / "a.npz", **{**arrays, **change})
    with pytest.raises(ValueError, match=message):
        js.load(tmp_path / "a.npz")


def test_any_damage_to_an_npz_is_refused_or_harmless(tmp_path):
    sp.save_npz(path := tmp_path / "a.npz", DATA.scipy())
    content, refusals = path.read_bytes(), 0
    for at in range(0, len(content), 3):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            assert_same(js.load(path).toarray(), DATA.dense())
        except ValueError:
            refusals += 1
    assert refusals > 100


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "a.mtx").write_text("precious")

    def fill_the_disk(file, *_, **__):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(scipy.io, "mmwrite", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        js.save(path, DATA.csr())
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]


def test_save_keeps_permissions_and_links(tmp_path):
    (target := tmp_path / "target.npz").touch(0o600)
    (link := tmp_path / "link.npz").symlink_to(target)
    js.save(link, DATA.csr())
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600 and js.load(target).nnz


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX users")
def test_save_respects_owners():
    nobody, is_root = 65534, os.geteuid() == 0
    with tempfile.TemporaryDirectory() as folder:
        js.save(path := Path(folder, "a.npz"), DATA.csr())
        if is_root:
            os.chown(folder, nobody, nobody)
            os.chown(path, nobody, nobody)
            js.save(path, DATA.csr())
            assert (path.stat().st_uid, path.stat().st_gid) == (nobody, nobody)
        path.chmod(0o444)
        before, matrix = path.read_bytes(), js.sparse.eye_array(2)
        os.seteuid(nobody if is_root else os.geteuid())
        try:
            with pytest.raises(PermissionError, match=r"a\.npz"):
                js.save(path, matrix)
        finally:
            os.seteuid(0 if is_root else os.geteuid())
        assert path.read_bytes() == before and os.listdir(folder) == ["a.npz"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_and_read(tmp_path):
    os.mkfifo(path := tmp_path / "a.mtx.gz")
    writer = threading.Thread(target=js.save, args=(path, DATA.csr()), daemon=True)
    writer.start()
    assert js.load(path) == DATA.csr() and path.is_fifo()


def test_bad_paths_and_arguments(tmp_path):
    with pytest.raises(ValueError, match="cannot tell the format"):
        js.save(tmp_path / "a.txt", DATA.csr())
    with pytest.raises(FileNotFoundError, match=r"a\.mtx"):
        js.save(tmp_path / "missing" / "a.mtx", DATA.csr())
    with pytest.raises(FileNotFoundError):
        js.load(tmp_path / "a.npz")
    with pytest.raises(TypeError, match="sparse"):
        js.save(tmp_path / "a.npz", DATA.dense())


def drawn(matrix):
    ax = Figure().subplots()
    assert js.spy(matrix, ax) is ax
    return ~np.ma.getmaskarray(ax.images[0].get_array())


def test_spy_draws_each_entry_of_a_small_matrix():
    for matrix in (js.CSRTensor.from_dense(DATA.dense()), DATA.dense(), sp.coo_array(DATA.dense())):
        assert_same(drawn(matrix), DATA.dense() != 0)
    assert_same(drawn(js.COOTensor.from_dense(np.eye(49))), np.eye(49, dtype=bool))
    assert not drawn(js.COOTensor([], [], (0, 3))).any()


def test_spy_bins_a_large_matrix():
    image = drawn(js.COOTensor([[0, 2**60 - 1], [2**59, 0]], [1, 1], (2**60, 2**60)))
    assert np.argwhere(image).tolist() == [[0, 255], [128, 0]]


@pytest.mark.parametrize("fill", [1.0, np.nan, 0.0])
def test_a_fill_value_is_refused_unless_it_is_zero(tmp_path, fill):
    arrays = {"format": "coo", "shape": (2, 2), "data": [2.0], "coords": [[0], [1]]}
    np.savez(tmp_path / "A.npz", fill_value=fill, **arrays)
    if fill:
        with pytest.raises(ValueError, match=f"fill value is {fill}"):
            js.load(tmp_path / "A.npz")
    else:
        assert js.load(tmp_path / "A.npz").toarray().tolist() == [[0, 2], [0, 0]]


@pytest.mark.parametrize("name", ["A.txt", "A.mm", "A.rhs", "A"])
@pytest.mark.parametrize("saved", ["saved.mtx", "saved.mtx.gz", "saved.npz"])
def test_the_content_tells_the_format(tmp_path, name, saved):
    js.save(tmp_path / saved, A := js.sparse.eye_array(3))
    assert js.load((tmp_path / saved).rename(tmp_path / name)) == A


def test_reading_and_writing_heed_the_thread_count(tmp_path, monkeypatch):
    from scipy.io import _fast_matrix_market as market

    js.save(tmp_path / "A.mtx", A := js.sparse.eye_array(3))
    seen = []
    for name, at in ("open_read_stream", 1), ("open_write_stream", 2):

        def watched(*arguments, at=at, original=getattr(market._fmm_core, name)):  # noqa: B008
            seen.append((arguments[at], market.PARALLELISM))
            return original(*arguments)

        monkeypatch.setattr(market._fmm_core, name, watched)
    with js.threads(1):
        js.save(tmp_path / "A.mtx", js.load(tmp_path / "A.mtx"))
    assert seen == [(1, 0)] * 2 and js.load(tmp_path / "A.mtx") == A
