import os
from pathlib import Path

import pytest

from support import finish, run_python, start_ranks, wait_for

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "ranks", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 4))]
)
def test_jobs(tmp_path, ranks):
    folder = os.environ.get("JITSTRIDE_MATRICES")
    files = sorted(Path(folder).resolve().glob("*.mtx")) if folder else []
    script = (TESTS / "distributed" / "ranks.py").read_text()
    assert (
        finish(start_ranks(ranks, script, tmp_path, *files, PYTHONPATH=TESTS))
        == "14 checks passed\n"
    )


def test_an_error_in_mv_on_one_rank_ends_the_job(tmp_path):
    script = """
        import numpy as np, jitstride as js
        from jitstride.mpi import DistributedCSR
        from mpi4py.MPI import COMM_WORLD as comm
        A = DistributedCSR(js.CSRTensor.from_dense(np.ones((1, 2))), comm)
        A @ np.ones(1 + comm.rank)
        print("finished")
    """
    status, output, errors = wait_for(start_ranks(2, script, tmp_path))
    assert status != 0 and "finished" not in output and "cannot multiply" in errors


def test_a_matrix_that_is_collected_on_another_thread_calls_no_mpi_there(tmp_path):
    script = """
        import gc, threading, mpi4py, jitstride as js
        mpi4py.rc.thread_level = "funneled"
        from jitstride.mpi import DistributedCSR
        from mpi4py import MPI

        own = MPI.COMM_WORLD.Dup()
        cycle = [DistributedCSR(js.sparse.eye_array(2), own)]
        cycle.append(cycle)
        private = MPI.Intracomm(cycle[0]._comm)
        on_free = MPI.Comm.Create_keyval(None, lambda *_: print(threading.current_thread().name))
        private.Set_attr(on_free, 0)
        own.Free()
        gc.disable()
        del cycle
        (thread := threading.Thread(target=gc.collect)).start()
        thread.join()
        DistributedCSR(js.sparse.eye_array(2), MPI.COMM_WORLD)
    """
    assert finish(start_ranks(1, script, tmp_path)) == "MainThread\n"


def test_without_mpi4py_the_error_says_what_to_install(tmp_path):
    script = """
        import sys
        sys.modules["mpi4py"] = None
        try:
            import jitstride.mpi
        except ImportError as error:
            print(error)
    """
    assert "pip install mpi4py" in run_python(script, tmp_path)
