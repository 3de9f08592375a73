"""The cost of everyday lines, from sizes where it is all overhead to those where threads help."""

import math

import numpy as np

import jitstride as js
from jitstride._cli import peers

from .common import peer, vector

LINES = {
    "add": lambda xp, a, b: a + b,
    "add a transpose": lambda xp, a, b: a + b.T,
    "scale in place": lambda xp, a, b: a.__imul__(1.0),
    "where": lambda xp, a, b: xp.where(a > b, a, b),
    "sum": lambda xp, a, b: a.sum(),
    "column means": lambda xp, a, b: a.mean(0),
    "argmax of rows": lambda xp, a, b: a.argmax(1),
    "matrix times vector": lambda xp, a, b: a @ b[0],
    "stack": lambda xp, a, b: xp.stack([a, b]),
    "fill a column": lambda xp, a, b: a.__setitem__((slice(None), 0), 1.5),
}


class EverydayCalls:
    """The target is the faster peer's speed at 100 items, and 0.75 of it at 10,000."""

    params = ([100, 10_000, 300_000], list(LINES), ["jitstride", "NumPy", "PyTorch"])
    param_names = ("items", "line", "library")

    def setup(self, items, line, library):
        xp, arrays = np, [*vector((2, math.isqrt(items), math.isqrt(items)))]
        if library != "NumPy":
            xp = js if library == "jitstride" else peer(lambda: peers.torch_module)()
            arrays = [*map(xp.from_numpy, arrays)]
        self.line, self.arguments = LINES[line], (xp, *arrays)
        self.line(*self.arguments)

    def time_call(self, *_):
        self.line(*self.arguments)
