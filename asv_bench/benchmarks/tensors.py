"""What tensors compute: operators, reductions, picking and contractions."""

import functools

import numpy as np

from .common import _Call, vector
from .copies import BYTES, make_view
from .passes import LIBRARIES, _in

LAYOUTS = ["plain", "transpose", "swapped middle axes", "pixels to planes"]
EXPRESSIONS = {
    "x + y": lambda xp, x, y: x + y,
    "2 x > y": lambda xp, x, y: 2 * x > y,
    "exp": lambda xp, x, y: np.exp(x) if xp is np else x.exp(),
    "where": lambda xp, x, y: xp.where(x > 1, x, y),
}


class Arithmetic(_Call):
    params = (BYTES[1:], list(EXPRESSIONS), LAYOUTS, LIBRARIES)
    param_names = ("nbytes", "expression", "layout", "library")

    def prepare(self, nbytes, expression, layout, library):
        x = make_view(layout, nbytes // 2, "f4")
        return functools.partial(EXPRESSIONS[expression], *_in(library, x, x.copy()))


class Reductions(_Call):
    params = (BYTES[1:], ["sum", "var", "amax", "argmax"], [0, -1], LAYOUTS, LIBRARIES)
    param_names = ("nbytes", "reduction", "dim", "layout", "library")

    def prepare(self, nbytes, reduction, dim, layout, library):
        xp, x = _in(library, make_view(layout, nbytes, "f4"))
        return functools.partial(getattr(np if xp is np else type(x), reduction), x, dim)


class Picking(_Call):
    params = (BYTES[1:], ["index_select", "gather"], [0, 1], LIBRARIES)
    param_names = ("nbytes", "operation", "dim", "library")

    def prepare(self, nbytes, operation, dim, library):
        side, is_gather = int((nbytes // 8) ** 0.5), operation == "gather"
        index = np.random.default_rng(0).integers(0, side, (side,) * (1 + is_gather))
        xp, x, index = _in(library, vector((side, side), "f4"), index)
        if xp is np:
            return functools.partial(np.take_along_axis if is_gather else np.take, x, index, dim)
        return functools.partial(getattr(x, operation), dim, index)


class Contractions(_Call):
    params = (
        [10**4, 8 * 10**6],
        ["abcd,ec->abed", "abcd,db->ac", "aebf,ceb->fac", "abij,abjk->abik", "ijk,jl,km->ilm"],
        LIBRARIES,
    )
    param_names = ("items", "equation", "library")

    def prepare(self, items, equation, library):
        terms = equation.partition("->")[0].split(",")
        side = round(items ** (1 / len(terms[0])))
        xp, *operands = _in(library, *(vector((side,) * len(term)) for term in terms))
        if xp is np:
            return lambda: np.ascontiguousarray(np.einsum(equation, *operands, optimize=True))
        return lambda: xp.einsum(equation, *operands).contiguous()
