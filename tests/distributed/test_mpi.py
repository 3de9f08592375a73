import os
from pathlib import Path

import pytest

from support import finish, run_python, start_ranks, wait_for

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_jobs(tmp_path, ranks):
    folder = os.environ.get("JITSTRIDE_MATRICES")
    files = sorted(Path(folder).resolve().glob("*.mtx")) if folder else []
    script = (TESTS / "distributed" / "ranks.py").read_text()
    assert (
        finish(start_ranks(ranks, script, tmp_path, *files, PYTHONPATH=TESTS))
        == "13 checks passed\n"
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
