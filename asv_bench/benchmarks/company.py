"""Products in a user's loop, with default settings, while other threads want the cores."""

import functools
import os
import subprocess
import sys

from jitstride._gallery import power_method

from .common import MATRICES, slowdown, unit, vector

_BUSY = "import time\nend = time.time() + 600\nwhile time.time() < end: pass"


class PowerMethod:
    """Forty steps of `x = A @ x; x /= np.linalg.norm(x)`, whose norm runs in BLAS."""

    params = ([5 * 10**5, 3 * 10**6, 10**7], ["none", "one", "every core"])
    param_names = ("entries", "busy processes")

    def setup(self, entries, busy):
        matrix = MATRICES["7-point"](entries)
        self.ours, self.scipy = (
            functools.partial(power_method, each, vector(matrix.shape[0]), 40)
            for each in (matrix, matrix.to_scipy())
        )
        self.ours()  # compiles
        count = {"none": 0, "one": 1, "every core": os.cpu_count()}[busy]
        self.neighbours = [subprocess.Popen([sys.executable, "-c", _BUSY]) for _ in range(count)]

    def teardown(self, *_):
        for neighbour in self.neighbours:
            neighbour.kill()
            neighbour.wait()

    def time_jitstride(self, *_):
        self.ours()

    def time_scipy(self, *_):
        self.scipy()

    @unit("times SciPy's speed")
    def track_speedup(self, *_):
        """Target: at least 0.9 in every case."""
        return slowdown(self.scipy, self.ours)
