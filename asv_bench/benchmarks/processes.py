"""What takes whole processes to measure: first calls, and MPI ranks against threads."""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .common import MissingLibrary, unit

_QUICKSTART = Path(__file__).parents[2] / "docs" / "examples" / "quickstart.py"
_PROGRAMS = {
    "import": "import jitstride",
    "copy": "import jitstride as js; js.ones(900, 700).T.contiguous()",
    "product": "import jitstride as js; js.COOTensor([[0, 1]], [2.], (2, 2)).to_csr() @ [1, 1]",
    "multigrid": "import jitstride as js; "
    "A = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(9999, 9999)); "
    "js.linalg.cg(A, js.ones(9999), M='amg')",
    "quickstart": f"import runpy; runpy.run_path({str(_QUICKSTART)!r})",
}
_PROGRAMS["unshipped dtype"] = _PROGRAMS["product"].replace("[2.]", "js.ones(1, dtype='c8')")
# The same lines, with either library as `sparse` and `linalg`.
_LIBRARIES = {
    "jitstride": "from jitstride import linalg, sparse\n",
    "scipy": "from scipy import sparse\nfrom scipy.sparse import linalg\n",
}
_SCRIPT = """
import numpy as np
line = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=({0}, {0}))
eye = sparse.eye_array({0})
A = sparse.kron(line, eye, "csr") + sparse.kron(eye, line, "csr")
assert linalg.cg(A[1:, 1:], np.ones({0} ** 2 - 1))[1] == 0
"""
_PRODUCTS = """
import sys, time, numpy as np
from mpi4py.MPI import COMM_WORLD as comm
from jitstride._gallery import grid_operator
from jitstride.mpi import DistributedCSR
A = DistributedCSR.scatter(None if comm.rank else grid_operator(int(sys.argv[1])), comm)
x, y, times = np.ones(len(A.col_range)), np.ones(len(A.row_range)), []
for _ in range(100):
    start = time.perf_counter()
    A.mv(x, out=y)
    comm.Barrier()
    times.append(time.perf_counter() - start)
if not comm.rank:
    print(np.median(times))
"""


def _seconds(program, folder):
    """Run a program with `folder` as its kernel cache."""
    script = Path(folder, "program.py")
    if not script.exists():
        script.write_text(program)
    start = time.perf_counter()
    variables = {**os.environ, "NUMBA_CACHE_DIR": folder}
    subprocess.run([sys.executable, script], env=variables, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _cold(program):
    with tempfile.TemporaryDirectory() as folder:
        return _seconds(program, folder)


def _warm(program):
    with tempfile.TemporaryDirectory() as folder:
        return statistics.median([_seconds(program, folder) for _ in range(4)][1:])


class FirstCall:
    params = (list(_PROGRAMS),)
    param_names = ("program",)

    @unit("seconds")
    def track_cold(self, program):
        return _cold(_PROGRAMS[program])

    @unit("seconds")
    def track_warm(self, program):
        return _warm(_PROGRAMS[program])


class FirstRunBesideScipy:
    params = ([3, 700],)
    param_names = ("side",)

    @unit("times the speed")
    def track_speed(self, side):
        """A whole script with an empty cache. Target: at least 1."""
        ours, theirs = (imports + _SCRIPT.format(side) for imports in _LIBRARIES.values())
        return statistics.median(_cold(theirs) / _cold(ours) for _ in range(3))


class Ranks:
    params = ([16, 160],)
    param_names = ("side",)

    def setup(self, _):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        self.mpiexec = shutil.which("mpiexec", path=path)
        if not self.mpiexec or not importlib.util.find_spec("mpi4py"):
            raise MissingLibrary

    def _product_seconds(self, side, ranks, threads):
        python = [sys.executable, "-m", "mpi4py", "-c", _PRODUCTS, str(side)]
        variables = {**os.environ, "JITSTRIDE_NUM_THREADS": str(threads)}
        return float(
            subprocess.check_output([self.mpiexec, "-n", str(ranks), *python], env=variables)
        )

    @unit("times the speed")
    def track_two_ranks_against_two_threads(self, side):
        """Target: at least 0.85 on the large grid."""
        seconds = self._product_seconds
        return statistics.median(seconds(side, 1, 2) / seconds(side, 2, 1) for _ in range(3))
