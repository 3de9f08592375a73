"""Kernels on disk, precompiled and cached, shared between real processes."""

import pytest

import jitstride as js
from jitstride._runtime import store, target
from jitstride._runtime.jit import kernel
from support import COUNT_COMPILED, finish, needs_precompiled, run_python, start_python

pytestmark = pytest.mark.slow

PRODUCTS = (
    COUNT_COMPILED
    + """
    import sys, numpy as np, jitstride as js
    n = 50_000
    for dtype in sys.argv[1:]:
        values = (np.arange(n) % 7).astype(dtype)
        A = js.CSRTensor(np.arange(n + 1), np.arange(n), values, (n, n))
        y = A @ values
        assert y.dtype == dtype and (y == values * values).all()
"""
)
DTYPES = ["i1", "u8", "u2", "i4", "c8", "u1"]  # none of which is precompiled


@pytest.fixture
def variables(tmp_path):
    return {"NUMBA_CACHE_DIR": tmp_path / "cache"}


def damage(folder):
    files = sorted(folder.rglob("*.kernel"))
    contents = [file.read_bytes() for file in files]
    for number, (file, content) in enumerate(zip(files, contents, strict=True)):
        flipped = content[:-900] + bytes([content[-900] ^ 1]) + content[-899:]
        damaged = content[: len(content) // 2], b"", flipped, contents[number - 1]
        file.write_bytes(damaged[number % 4])


def test_six_processes_fill_one_cold_cache_and_damage_is_a_miss(tmp_path, variables):
    racing = [start_python(PRODUCTS, tmp_path, dtype, **variables) for dtype in DTYPES]
    assert all(int(finish(process)) > 0 for process in racing)
    assert int(run_python(PRODUCTS, tmp_path, *DTYPES, **variables)) == 0

    damage(tmp_path / "cache")
    assert int(run_python(PRODUCTS, tmp_path, *DTYPES[:2], **variables)) > 0
    assert int(run_python(PRODUCTS, tmp_path, *DTYPES[:2], **variables)) == 0


def test_read_only_install(tmp_path, variables, installed_copy):
    shipped = set(tmp_path.rglob("*.kernel"))
    # A file in a folder's place stops even root from writing there.
    (installed_copy / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    variables.update(NUMBA_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path / "blocked")
    assert int(run_python(PRODUCTS, tmp_path, "i4", **variables)) > 0
    assert set(tmp_path.rglob("*.kernel")) == shipped
    variables.update(XDG_CACHE_HOME=tmp_path / "home")
    assert int(run_python(PRODUCTS, tmp_path, "i4", **variables)) > 0
    assert int(run_python(PRODUCTS, tmp_path, "i4", **variables)) == 0


def test_an_edited_callee_leaves_no_stale_code(tmp_path, variables, installed_copy):
    script = """
        import numba, numpy as np, jitstride as js

        @numba.njit(cache=True)
        def users_own(A, x):
            return A @ x

        n = 50_000
        A = js.CSRTensor(2 * np.arange(n + 1), np.arange(2 * n), np.ones(2 * n), (n, 2 * n))
        x = np.ones(2 * n)
        print((A @ x)[0], users_own(A, x)[0])
    """
    assert run_python(script, tmp_path, **variables).split() == ["2.0", "2.0"]
    callee = installed_copy / "_kernels" / "simd" / "scalars.py"
    callee.write_text(callee.read_text().replace("builder.fadd(a, b)", "builder.fsub(b, a) "))
    assert run_python(script, tmp_path, **variables).split() == ["0.0", "0.0"]


def test_bounds_checking_does_not_load_unchecked_code(tmp_path):
    script = """
        import numpy as np
        from jitstride._kernels.sparse.segments import number_segments
        try:
            number_segments(2, np.array([0, 1, 3]), np.zeros(9, int)[:2])
        except IndexError:
            print("caught")
    """
    cache = {"NUMBA_CACHE_DIR": tmp_path}
    assert run_python(script, tmp_path, NUMBA_BOUNDSCHECK=None, **cache) == ""
    assert run_python(script, tmp_path, NUMBA_BOUNDSCHECK=1, **cache) == "caught\n"


@needs_precompiled
def test_an_edit_retires_only_the_kernels_that_it_reaches(tmp_path, variables, installed_copy):
    def compiled_after(file, old, new):
        source = installed_copy / "_kernels" / file
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))
        return int(run_python(PRODUCTS, tmp_path, "f8", **variables))

    assert compiled_after("sparse/spmv.py", "CHUNK = 8192", "# A remark.\nCHUNK = 8192") == 0
    assert compiled_after("vector.py", "BLOCK = 1024", "BLOCK = 512") == 0
    # Within one second, Python notices only an edit that changes a file's size.
    assert compiled_after("sparse/spmv.py", "CHUNK = 8192", "CHUNK = 16384") == 1
    assert compiled_after("split.py", "ROW_COST = 2", "ROW_COST = 3") >= 1


@needs_precompiled
def test_damaged_precompiled_kernels_are_compiled_again(tmp_path, variables, installed_copy):
    assert int(run_python(PRODUCTS, tmp_path, "f8", **variables)) == 0
    damage(installed_copy)
    assert int(run_python(PRODUCTS, tmp_path, "f8", **variables)) >= 3


@pytest.mark.parametrize(
    ("prelude", "setting"),
    [("    import sys; sys.abiflags = 'x'\n", {}), ("", {"NUMBA_CPU_NAME": "generic"})],
    ids=["Python build", "CPU"],
)
def test_another_machine_compiles_its_own(tmp_path, variables, prelude, setting):
    run_python(PRODUCTS, tmp_path, "f8", **variables)
    counts = [run_python(prelude + PRODUCTS, tmp_path, "f8", **variables, **setting) for _ in "12"]
    assert int(counts[0]) >= 3 and int(counts[1]) == 0


@pytest.mark.parametrize(
    ("ours", "theirs", "runs"),
    [
        ("+avx2,+fma,+avx512f", "+avx2,+fma,-avx512f", True),
        ("+avx2,+fma,-avx512f", "+avx2,+fma,+avx512f", False),
        ("+avx,+fma", "+avx,-fma", False),  # which would round otherwise
    ],
)
def test_code_runs_where_its_features_are(ours, theirs, runs):
    here, there = (target.Target("x86_64", "cpu", features, True) for features in (ours, theirs))
    assert here.runs(there._replace(cpu="another")) is runs
    assert not here.runs(there._replace(triple="aarch64"))


def test_an_object_that_needs_a_missing_symbol_is_a_miss(tmp_path, variables):
    assert int(run_python(PRODUCTS, tmp_path, "i4", **variables)) > 0
    for file in (tmp_path / "cache").rglob("*.kernel"):
        line, _, code = file.read_bytes()[32:].split(b"\n", 2)
        payload = b"\n".join([line, b"no_such_function", code])
        file.write_bytes(store._checksum(file.stem, payload) + payload)
    assert int(run_python(PRODUCTS, tmp_path, "i4", **variables)) > 0


def test_look_alike_kernels_keep_their_own_code(tmp_path):
    for folder, number in (("a", 1), ("b", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "add.py").write_text(
            f"from jitstride._runtime.jit import kernel\nNUMBER = {number}\n"
            "@kernel\ndef fill(task, tasks, out):\n    out[task] = NUMBER\n"
        )
    script = """
        import numpy as np, a.add, b.add
        from jitstride._runtime.jit import inline, kernel

        def applying(function):
            helper = inline(function)
            @kernel
            def fill(task, tasks, out):
                out[task] = helper(2)
            return fill

        def casting(dtype):
            @kernel
            def fill(task, tasks, out):
                out[task] = dtype.type(300)
            return fill

        for fill in (
            a.add.fill, b.add.fill, applying(lambda v: v + 1), applying(lambda v: v * v),
            casting(np.dtype("u1")), casting(np.dtype("u2")),
        ):
            fill(2, out := np.zeros(2, int))
            print(out[1])
    """
    for _ in ("compiled", "loaded"):
        output = run_python(script, tmp_path, NUMBA_CACHE_DIR=tmp_path)
        assert output.split() == ["1", "2", "3", "4", "44", "300"]


def test_a_capture_that_cannot_key_a_file_is_refused():
    table = [1, 2]
    with pytest.raises(TypeError, match=r"captured \[1, 2\]"):
        kernel(lambda task, tasks: table[task])(1)


def test_warmup_covers_a_typical_job(tmp_path, variables):
    run_python("import jitstride; jitstride.warmup('c8', 'i4')", tmp_path, **variables)
    script = (
        COUNT_COMPILED
        + """
    import numpy as np, jitstride as js
    from jitstride._gallery import grid_operator
    A = grid_operator(30).astype("c8")
    x = js.ones(900, 30, dtype="c8").T.reshape(-1)
    assert js.linalg.cg(A, A.T @ (A.to_coo() @ x), rtol=0, maxiter=50, M="jacobi")[1] == 50
    assert js.linalg.gmres(A, x, rtol=1e-3)[1] == js.linalg.minres(A, x, rtol=1e-3)[1] == 0
    """
    )
    assert any(tmp_path.rglob("*.kernel")) and run_python(script, tmp_path, **variables) == "0\n"


def test_warmup_checks_its_arguments():
    with pytest.raises(TypeError, match="index_dtypes"):
        js.warmup(index_dtypes=["f8"])
    with pytest.raises(TypeError, match="dtypes"):
        js.warmup("U1")
