"""Casts, arithmetic and joins in the strided pass, and a sweep of random layouts."""

import functools
import itertools
import math
import operator
import statistics

import numpy as np

import jitstride as js
from jitstride._cli import peers

from .common import MIB, _Call, peer, slowdown, unit, vector
from .copies import BYTES, make_view

LIBRARIES = ["jitstride", "NumPy", "PyTorch"]


def _in(library, *arrays):
    """Return a library's module, and the arrays as its own."""
    module = peer(lambda: peers.torch_module)() if library == "PyTorch" else np
    wrap = {"jitstride": js.from_numpy, "NumPy": np.asarray}.get(library) or module.from_numpy
    return js if library == "jitstride" else module, *map(wrap, arrays)


def _copy_call(library, target, source):
    _, target, source = _in(library, target, source)
    if library == "NumPy":
        return functools.partial(np.copyto, target, source, "unsafe")
    return functools.partial(target.copy_, source)


class Casts(_Call):
    params = (
        BYTES[1:],
        ["u1 f4", "f8 f4", "f4 f2"],
        ["plain", "transpose", "pixels to planes"],
        LIBRARIES,
    )
    param_names = ("nbytes", "dtypes", "layout", "library")

    def prepare(self, nbytes, dtypes, layout, library):
        dtype, result = dtypes.split()
        source = make_view(layout, nbytes // 2, dtype)
        return _copy_call(library, np.empty(source.shape, result), source)


def _half_sum(a, b):
    return 0.5 * (a + b)


def _accumulate(xp, y, x):
    if xp is js:
        return js.linalg.axpby(0.5, x, 1, y)
    return np.add(y, 0.5 * x, out=y) if xp is np else y.add_(x, alpha=0.5)


OPERATIONS = {
    "y += x": lambda xp, y, x: y.__iadd__(x),
    "y += a x": _accumulate,
    "(x + y) / 2": lambda xp, y, x: (
        js.elementwise(_half_sum, x, y) if xp is js else _half_sum(x, y)
    ),
    "stack": lambda xp, y, x: xp.stack([x, y, x]),
}


class Fused(_Call):
    params = (BYTES[1:], list(OPERATIONS), ["plain", "transpose", "swapped middle axes"], LIBRARIES)
    param_names = ("nbytes", "operation", "layout", "library")

    def prepare(self, nbytes, operation, layout, library):
        x = make_view(layout, nbytes // 2, "f4")
        return functools.partial(OPERATIONS[operation], *_in(library, x.copy(), x))


class ComplexAccumulation(_Call):
    params = (BYTES[1:], ["transpose", "odd transpose"], LIBRARIES)
    param_names = ("nbytes", "layout", "library")

    def prepare(self, nbytes, layout, library):
        x = make_view(layout, nbytes // 2, "c16")
        return functools.partial(_accumulate, *_in(library, x.copy(), x))


def _sum_of_six(a, b, c, d, e, f):
    return a + b + c + d + e + f


class Symmetrisation:
    params, param_names = ([16, 200],), ("side",)

    @unit("times the speed of six steps in place")
    def track_speedup(self, side):
        """The sum of a cube's six permutations, by `elementwise`. Target: 1."""
        cube, out = js.from_numpy(vector((side,) * 3)), js.empty(side, side, side)
        first, *others = (cube.permute(order) for order in itertools.permutations(range(3)))

        def in_steps():
            functools.reduce(operator.iadd, others, out.copy_(first))

        return slowdown(in_steps, lambda: js.elementwise(_sum_of_six, first, *others, out=out))


def _random_view(rng, shape, dtype, may_broadcast):
    steps = rng.choice([1, -1, 2, 3], len(shape), p=[0.7, 0.14, 0.1, 0.06])
    while math.prod(np.abs(steps)) > 4:
        steps[np.abs(steps).argmax()] = 1
    margins = rng.choice([0, 1], len(shape), p=[0.85, 0.15])
    is_repeated = may_broadcast & (rng.random(len(shape)) < 0.06)
    extents = np.where(is_repeated, 1, shape)
    order = rng.permutation(len(shape)) if rng.random() < 0.75 else np.arange(len(shape))
    whole = (extents * np.abs(steps) + margins)[order]
    view = (vector(4099) * 60).astype(dtype)
    view = np.resize(view, whole).transpose(np.argsort(order))
    view = view[tuple(slice(m, None) for m in margins)][tuple(slice(None, None, s) for s in steps)]
    return np.broadcast_to(view, shape) if is_repeated.any() else view


def random_copy(seed, nbytes, is_cast=False):
    """Return a target and a source: permuted, stepped, flipped, cropped or broadcast."""
    rng = np.random.default_rng(seed)
    dtypes = rng.choice(["u1", "i2", "f4", "f8", "c16"][: 5 - is_cast], 2, replace=False)
    target_dtype, dtype = dtypes if is_cast else dtypes[[0, 0]]
    items = nbytes // max(np.dtype(dtype).itemsize, np.dtype(target_dtype).itemsize)
    rank = rng.integers(1, 7)
    short = rng.integers(2, 6, rng.binomial(rank - 1, 0.3))
    shares = rng.dirichlet(np.full(rank - short.size, 2.0))
    long = np.round((items / math.prod(short)) ** shares).astype(int)
    shape = tuple(rng.permutation(np.r_[short, long]).tolist())
    is_plain = rng.random() < 0.75
    target = (
        np.ones(shape, target_dtype) if is_plain else _random_view(rng, shape, target_dtype, False)
    )
    return target, _random_view(rng, shape, dtype, True)


def speedup(target, source, rounds=3):
    """Return the faster peer's time over ours. PyTorch takes no negative strides."""
    ours = functools.partial(js.copyto, target, source, "unsafe")
    rivals = {"NumPy": functools.partial(_copy_call, "NumPy")}
    if min(target.strides + source.strides) >= 0 and source.flags.writeable:
        rivals["PyTorch"] = functools.partial(_copy_call, "PyTorch")
    calls = peers.available(rivals, target, source).values()
    return min(slowdown(call, ours, rounds) for call in calls)


class Sweep:
    params = ([2, 300], [MIB, 16 * MIB], ["copy", "cast"])
    param_names = ("layouts", "nbytes", "job")
    timeout = 1200

    def _speedups(self, layouts, nbytes, job):
        return [speedup(*random_copy(seed, nbytes, job == "cast"), 1) for seed in range(layouts)]

    @unit("times the faster of NumPy and PyTorch")
    def track_mean(self, *parameters):
        return statistics.geometric_mean(self._speedups(*parameters))

    @unit("times the faster of NumPy and PyTorch")
    def track_worst(self, *parameters):
        """Target: about 1 on the large size."""
        return min(self._speedups(*parameters))
