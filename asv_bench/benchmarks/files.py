"""Loading, saving and drawing."""

import functools
import tempfile
from pathlib import Path

import scipy.io
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import jitstride as js

from .common import ENTRIES, MATRICES, slowdown, unit


class MatrixMarket:
    params = (ENTRIES, ["7-point", "uniform graph"])
    param_names = ("entries", "pattern")

    def setup(self, entries, pattern):
        self.folder, self.matrix = tempfile.TemporaryDirectory(), MATRICES[pattern](entries)
        self.path = Path(self.folder.name, "matrix.mtx")
        js.save(self.path, self.matrix)
        js.load(self.path)

    def teardown(self, *_):
        self.folder.cleanup()

    def time_load(self, *_):
        js.load(self.path)

    def time_save(self, *_):
        js.save(self.path, self.matrix)

    def time_spy(self, *_):
        figure = Figure()
        js.spy(self.matrix, figure.subplots())
        FigureCanvasAgg(figure).draw()

    @unit("times SciPy's time")
    def track_load_against_scipy(self, *_):
        """Target: at most 2."""
        ours = functools.partial(js.load, self.path)
        return slowdown(ours, lambda: scipy.io.mmread(self.path, spmatrix=False).tocsr(), 3)
