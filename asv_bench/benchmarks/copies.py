"""Views, and strided copies."""

import functools

import numpy as np

import jitstride as js
from jitstride._cli import peers

from .common import MIB, THREADS, _Call, allocated_bytes, peer, slowdown, unit, vector

BYTES = [1 << 16, 1 << 20, 1 << 26]


def _axes_of_two(a):
    rank = a.size.bit_length() - 1
    return a.reshape((2,) * rank).transpose(np.random.default_rng(0).permutation(rank))


def _square(a, extra=0):
    side = (1 << (a.size.bit_length() // 2)) + extra
    return np.resize(a, (side, a.size // side + extra))


# Each takes a flat array to a view of about as many items.
LAYOUTS = {
    "transpose": lambda a: _square(a).T,
    "odd transpose": lambda a: _square(a, 1).T,
    "13 planes to pixels": lambda a: np.resize(a, (13, a.size // 13 + 1)).T,
    "pixels to planes": lambda a: np.resize(a, (a.size // 3 + 1, 3)).T,
    "planes to pixels": lambda a: np.resize(a, (3, a.size // 3 + 1)).T,
    "BGR to RGB": lambda a: np.resize(a, (a.size // 3 + 1, 3))[:, ::-1],
    "axes of 2": _axes_of_two,
    "swapped middle axes": lambda a: a.reshape(4, -1, 16, 16).transpose(0, 2, 1, 3),
    "stepped": lambda a: _square(np.tile(a, 4))[::2, ::2],
    "stepped transpose": lambda a: _square(np.tile(a, 2), 2)[:, ::2].T,
    "flipped": lambda a: _square(a)[:, ::-1],
    "broadcast column": lambda a: np.broadcast_to(_square(a)[:, :1].copy(), _square(a).shape),
    "broadcast row": lambda a: np.broadcast_to(_square(a)[0].copy(), _square(a).shape),
}


def make_view(layout, nbytes, dtype):
    flat = vector(nbytes // np.dtype(dtype).itemsize, dtype)
    return flat if layout == "plain" else LAYOUTS[layout](flat)


class Views:
    params = (["view", "permute", "slice", "copying reshape"], ["jitstride", "PyTorch"])
    param_names = ("operation", "library")

    def setup(self, operation, library):
        array = np.zeros((4, 6, 8))
        if library == "jitstride":
            t = js.from_numpy(array)
        else:
            t = peer(lambda: functools.partial(peers.torch_module().from_numpy, array))()
        self.call = {
            "view": lambda: t.view(24, -1),
            "permute": lambda: t.permute(1, 2, 0),
            "slice": lambda: t[::2, 1:],
            "copying reshape": lambda: t.transpose(1, 2).reshape(-1),
        }[operation]
        self.call()

    def time_call(self, *_):
        self.call()


class Contiguous(_Call):
    params = (BYTES[::2], list(LAYOUTS), ["u1", "f8"], THREADS)
    param_names = ("nbytes", "layout", "dtype", "threads")

    def prepare(self, nbytes, layout, dtype):
        return js.from_numpy(make_view(layout, nbytes, dtype)).contiguous


class ContiguousByLibrary(_Call):
    params = (BYTES[::2], ["transpose", "pixels to planes"], ["jitstride", *peers.COPIES])
    param_names = ("nbytes", "layout", "library")

    def prepare(self, nbytes, layout, library):
        view = make_view(layout, nbytes, "f4")
        return peer(peers.COPIES.get(library, lambda v: js.from_numpy(v).contiguous), view)


class CopyTargets:
    params = (BYTES, [*LAYOUTS, "strided destination"], ["u1", "f4", "c16"])
    param_names = ("nbytes", "layout", "dtype")

    def setup(self, nbytes, layout, dtype):
        if layout in LAYOUTS:
            view = make_view(layout, nbytes, dtype)
            self.ours, self.numpys, self.output = (
                lambda: js.ascontiguousarray(view),
                view.copy,
                view.nbytes,
            )
        else:
            target = make_view("stepped", nbytes, dtype)
            source, self.output = target.copy(), 0
            self.ours, self.numpys = (functools.partial(m.copyto, target, source) for m in (js, np))
        self.ours()

    @unit("times NumPy's time")
    def track_time_against_numpy(self, *_):
        """Target: at most 1.1."""
        return slowdown(self.ours, self.numpys)

    @unit("MiB")
    def track_memory_beyond_output(self, *_):
        """Target: under 1 MiB a thread."""
        return (allocated_bytes(self.ours) - self.output) / MIB
