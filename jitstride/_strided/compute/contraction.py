"""Sums of products of any number of arrays, taken a pair at a time. Results are contiguous."""

import functools
import math
import operator
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitstride._dtypes import DType, accumulator_dtype, is_other_float
from jitstride._kernels import Array
from jitstride._passes import converted, gathered
from jitstride._passes.choice import SLOW_FROM_ITEMS, is_number
from jitstride._passes.forms import (
    Call,
    Form,
    allocator,
    by_numpy,
    form_of,
    new_form,
    planned_on_first_run,
    planner,
)
from jitstride._strided.compute import gemm, pointwise, sums
from jitstride._strided.compute.gemm import Term
from jitstride._strided.compute.subscripts import Equation, Label, Labels, paired, parse
from jitstride._strided.layout import Ints, MismatchError

_PLANNED_FROM_TERMS = 32 * 1024  # NumPy's own loop ends fewer before a plan has been found
_PLANNED_FROM_ITEMS = 16 * 1024  # and its `matmul` is quick on smaller operands, however they lie
_ONE_STEP_FROM_TERMS = 16 * 1024
_GEMM_FROM_TERMS = 100
_MAX_LABELS, _MAX_NUMPY_OPERANDS, _MAX_SEARCHED_OPERANDS = 52, 16, 5


def _term(array: Array, labels: Labels) -> Term:
    """Drop the axes of extent 1, and take the diagonal of those that share a label."""
    if 1 in array.shape:
        labels = tuple(c for c, extent in zip(labels, array.shape, strict=True) if extent != 1)
        array = array.squeeze()
    if len(distinct := tuple(dict.fromkeys(labels))) < len(labels):
        array = np.einsum(array, [*map(distinct.index, labels)], [*range(len(distinct))])
    return Term(array, distinct)


def _numbered(operands: Sequence[tuple[Array, Labels]], output: Labels) -> list[Any]:
    """Return the arguments of `np.einsum`."""
    numbers: dict[Label, int] = {}
    arguments: list[Any] = []
    for array, labels in operands:
        arguments += array, [numbers.setdefault(label, len(numbers)) for label in labels]
    if len(numbers) > _MAX_LABELS:
        raise MismatchError(f"{len(numbers)} subscripts are too many: the limit is {_MAX_LABELS}")
    return [*arguments, [numbers[label] for label in output]]


@functools.lru_cache(maxsize=256)
def _path(output: Labels, *operands: tuple[Ints, Labels]) -> list[Ints]:
    """Return which operands each step takes from the list, to whose end its result goes."""
    if len(operands) < 3:
        return [tuple(range(len(operands)))]
    models = [(np.broadcast_to(0, shape), labels) for shape, labels in operands]
    search = "optimal" if len(operands) <= _MAX_SEARCHED_OPERANDS else "greedy"
    # Under its own limit on memory, NumPy would leave many operands to one slow loop.
    options: Any = search, 2**62
    return np.einsum_path(*_numbered(models, output), optimize=options)[0][1:]


def _summed(term: Term, kept: Labels, dtype: DType) -> Term:
    """Sum over the labels that are not kept. Those that are come in their order, if so."""
    if not (summed := tuple(label for label in term.labels if label not in kept)):
        return term
    kept = tuple(label for label in kept if label in term.labels)
    return Term(sums.total(term.aligned(summed + kept), tuple(range(len(summed))), dtype), kept)


def _product_function(a: Term, b: Term, output: Labels, dtype: DType) -> Callable[..., Array]:
    """Return the contraction of two arrays like these. No label is summed that only one has."""
    left, right, inner = a.labels, b.labels, tuple(c for c in a.labels if c not in output)

    def multiplied(x: Array, y: Array) -> Array:
        x, y = Term(x, left).aligned(output), Term(y, right).aligned(output)
        if needs_cast:
            x, y = (converted(x, dtype), y) if x.size < y.size else (x, converted(y, dtype))
        return pointwise.apply(np.multiply, np.multiply, x, y, is_row_major=True)

    if not inner:
        needs_cast = np.result_type(a.array, b.array) != dtype
        return multiplied
    plan = gemm.plan(a, b, output, dtype)
    is_one_call = dtype.kind == "f" and not plan.batch and not any(plan.copies)
    # A product of matrices gains nothing where the larger operand is read only once.
    is_gemm = (
        plan.rows and plan.columns and (plan.terms >= _GEMM_FROM_TERMS or not any(plan.copies))
    )
    if is_gemm or dtype.kind == "c" or is_one_call:
        return lambda x, y: gemm.run(plan, Term(x, left), Term(y, right), output, dtype)
    labels, step = inner + output, 1 if a.array.size >= b.array.size else -1
    forms = [form_of(x) for x in np.broadcast_arrays(a.aligned(labels), b.aligned(labels))[::step]]
    products = sums.plan_products(forms[0], forms[1], tuple(range(len(inner))), dtype)
    return lambda x, y: products(
        *(Term(x, left).aligned(labels), Term(y, right).aligned(labels))[::step]
    )


@planner
def _plan_product(left: Labels, right: Labels, output: Labels, dtype: DType, *_: Form) -> Call:
    return planned_on_first_run(
        lambda x, y: _product_function(Term(x, left), Term(y, right), output, dtype)
    )


def _pair(a: Term, b: Term, output: Labels, dtype: DType) -> Array:
    a = _summed(a, tuple(c for c in a.in_memory_order() if c in (*b.labels, *output)), dtype)
    b = _summed(b, tuple(c for c in b.in_memory_order() if c in (*a.labels, *output)), dtype)
    call = _plan_product(a.labels, b.labels, output, dtype, form_of(a.array), form_of(b.array))
    result: Array = call.run(a.array, b.array)
    return result


def _by_pairs(terms: list[Term], output: Labels, dtype: DType) -> Array:
    for step in _path(output, *[(array.shape, labels) for array, labels in terms]):
        taken = [terms[k] for k in step]
        terms = [term for k, term in enumerate(terms) if k not in step]
        a = taken.pop(0)
        while taken:
            b, kept = taken.pop(0), output
            if terms or taken:
                needed = {label for term in (*terms, *taken) for label in term.labels}.union(output)
                shared = (c for c in a.in_memory_order() if c in b.labels)
                order = dict.fromkeys((*shared, *a.in_memory_order(), *b.in_memory_order()))
                kept = tuple(label for label in order if label in needed)
            a = Term(_pair(a, b, kept, dtype), kept)
        terms.append(a)
    return _summed(terms[0], output, dtype).array


def _row_major(values: Any) -> Array:
    return np.asarray(values, order="C")


def _as_one_product(equation: Equation, a: Form, b: Form) -> Callable[..., Array] | None:
    """Return a contraction of two arrays as a single small product of matrices, if it is one."""
    (left, right), output, extents = equation
    inner = [label for label in left if label in right]
    rows, columns = ([c for c in own if c not in inner] for own in (left, right))
    is_plain = len({*left}) + len({*right}) == len(left) + len(right)  # and no diagonal is taken
    has_extents = a.shape + b.shape == tuple(extents[label] for label in left + right)
    if not (is_plain and has_extents and inner and {*rows, *columns} == {*output}):
        return None
    a_order, b_order = [*map(left.index, rows + inner)], [*map(right.index, inner + columns)]
    m, k, n = (math.prod([extents[label] for label in side]) for side in (rows, inner, columns))
    shape, back = [extents[c] for c in rows + columns], [*map((rows + columns).index, output)]

    def product(x: Array, y: Array) -> Array:
        x, y = x.transpose(a_order).reshape(m, k), y.transpose(b_order).reshape(k, n)
        return _row_major(x.dot(y).reshape(shape).transpose(back))

    return product


def _as_one_step(equation: Equation, forms: Sequence[Form]) -> Callable[..., Array] | None:
    """Return a contraction of native numbers, if it is one sum or one product of whole arrays."""
    inputs, output, extents = equation
    for labels, form in zip(inputs, forms, strict=True):
        if len({*labels}) < len(labels) or form.shape != tuple(extents[c] for c in labels):
            return None
    dtype = np.result_type(*[form.dtype for form in forms])
    if len(forms) == 1:
        return lambda x: _summed(Term(x, inputs[0]), output, dtype).array
    if len(forms) == 2 and {*inputs[0]} ^ {*inputs[1]} <= {*output}:
        call = _plan_product(inputs[0], inputs[1], output, dtype, *forms)
        return lambda x, y: call.run(x, y)
    return None


def _plan(equation: Equation, forms: Sequence[Form]) -> Call:
    """Plan an equation. Like `np.einsum`, it never warns of overflow.

    The value for one operand is a view, if nothing is summed.
    """
    inputs, output, extents = equation
    count, quietly = math.prod(extents.values()), np.errstate(all="ignore")
    is_summed, dtypes = len(forms) > 1 or len(extents) > len(output), {x.dtype for x in forms}
    is_plain = all(is_number(d) and d.isnative and d.char != "e" for d in dtypes)
    if is_plain and is_summed and count and 1 not in extents.values():
        is_inexact = len(forms) == 2 and len(dtypes) == 1 and forms[0].dtype.kind in "fc"
        is_blas = is_inexact and SLOW_FROM_ITEMS <= count <= gemm.serial_terms(forms[0].dtype)
        if is_blas and (product := _as_one_product(equation, *forms)):
            return Call(quietly(product))
        if count >= _ONE_STEP_FROM_TERMS and (step := _as_one_step(equation, forms)):
            return Call(quietly(step))
        is_small = count < _PLANNED_FROM_TERMS and len(forms) <= _MAX_NUMPY_OPERANDS
        if is_small and len(extents) <= _MAX_LABELS:
            letters = dict(zip(extents, string.ascii_letters, strict=False))
            *terms, last = ("".join(map(letters.__getitem__, own)) for own in (*inputs, output))
            return by_numpy(functools.partial(np.einsum, f"{','.join(terms)}->{last}"), _row_major)
    return Call(quietly(lambda *arrays: _contracted(equation, arrays)))


@planner
def plan_einsum(subscripts: str, *forms: Form) -> Call:
    """Plan `einsum`."""
    return _plan(parse(subscripts, tuple([form.shape for form in forms])), forms)


@planner
def plan_tensordot(a: Form, b: Form, dims: int | tuple[Ints, Ints]) -> Call:
    """Plan `tensordot`."""
    return _plan(paired(a.shape, b.shape, dims), (a, b))


def _contracted(equation: Equation, operands: Sequence[Array]) -> Array:
    inputs, output, extents = equation
    shape = [extents[label] for label in output]
    terms = [*map(_term, operands, inputs)]
    if len(terms) == 1 and len(extents) == len(output):
        return terms[0].aligned(output)
    dtype, count = np.result_type(*operands).newbyteorder("="), math.prod(extents.values())
    output = tuple(label for label in output if extents[label] != 1)
    if not count:
        return np.zeros(shape, dtype)
    if any(is_other_float(operand.dtype) for operand in operands):  # NumPy would sum in that
        wide = np.promote_types(dtype, np.float32)
        return converted(_contracted(equation, [converted(x, wide) for x in operands]), dtype)
    if not is_number(dtype) or (count < _PLANNED_FROM_TERMS and len(terms) <= _MAX_NUMPY_OPERANDS):
        optimize = count >= _PLANNED_FROM_TERMS
        result = np.einsum(
            *_numbered(terms, output), dtype=accumulator_dtype(dtype), optimize=optimize
        )
        return np.array(result, dtype, order="C").reshape(shape)
    result = _by_pairs(terms, output, accumulator_dtype(dtype))
    if any(np.may_share_memory(result, operand) for operand in operands):  # only 1s were summed
        result = gathered(terms[0].aligned(output))
    return (result if result.dtype == dtype else converted(result, dtype)).reshape(shape)


def _plan_plain_matmul(a: Form, b: Form, shape: Ints) -> Call | None:
    """Plan products that need no copy or other order: narrow ones, and a matrix times a vector."""
    if a.dtype != b.dtype or not (a.is_aligned and b.is_aligned and a.dtype.isnative and shape):
        return None
    allocate = allocator(out := new_form(a.dtype, shape))
    multiply: gemm.Multiply
    if len(a.shape) + len(b.shape) == 3:
        matrix, size = a if len(a.shape) == 2 else b, a.dtype.itemsize
        has_no_gaps = matrix.is_row_major or matrix.strides == (size, size * matrix.shape[0])
        if a.dtype.char not in "fdFD" or not has_no_gaps or matrix.size < _PLANNED_FROM_ITEMS:
            return None
        multiply = gemm.by_threaded_blas
    elif min(len(a.shape), len(b.shape)) > 1 and gemm.suits_small_gemm(
        a.dtype, a.shape[-2], a.shape[-1], shape[-1]
    ):
        multiply = gemm.plan_multiply(a, b, out)
    else:
        return None

    def run(x: Array, y: Array) -> Array:
        multiply(x, y, result := allocate())
        return result

    return Call(run)


@planner
def plan_matmul(a: Form, b: Form) -> Call:
    """Plan `np.matmul`."""
    if not (a.shape and b.shape) or a.shape[-1] != b.shape[-min(2, len(b.shape))]:
        raise MismatchError(f"cannot multiply shapes {a.shape} and {b.shape} as matrices")
    pairs = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise MismatchError(f"the batches of shapes {a.shape} and {b.shape} do not broadcast")
    has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
    first, second = "...ik" if has_rows else "k", "...kj" if has_columns else "k"
    output = "..." + "i" * has_rows + "j" * has_columns
    equation = parse(f"{first},{second}->{output}", (a.shape, b.shape))
    terms, shape = (
        math.prod(equation.extents.values()),
        tuple(equation.extents[c] for c in equation.output),
    )
    if terms >= SLOW_FROM_ITEMS and (call := _plan_plain_matmul(a, b, shape)):
        return call
    is_small = terms < _PLANNED_FROM_TERMS
    is_small |= max(a.size, b.size) < _PLANNED_FROM_ITEMS and "i" not in a.dtype.kind + b.dtype.kind
    if is_small or not (is_number(a.dtype) and is_number(b.dtype)):
        return by_numpy(operator.matmul, _row_major)
    is_plain = a.dtype == b.dtype and a.dtype.isnative and a.dtype.char != "e"
    if (
        is_plain
        and terms
        and 1 not in equation.extents.values()
        and (step := _as_one_step(equation, (a, b)))
    ):
        return Call(step)
    return Call(lambda *arrays: _contracted(equation, arrays))


def matmul(a: Array, b: Array) -> Array:
    """Return `np.matmul(a, b)`."""
    result: Array = plan_matmul(form_of(a), form_of(b)).run(a, b)
    return result
