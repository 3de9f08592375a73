"""Write api.md from the docstrings: `python docs/make_api.py`. A test checks that it is current."""

import inspect
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import jitstride as js

with mock.patch.dict(sys.modules, {"mpi4py": (stand_in := mock.Mock()), "mpi4py.MPI": stand_in}):
    stand_in.Intracomm = object  # the page must not depend on an MPI library
    from jitstride.mpi import DistributedCSR

_ANY_SPARSE = js.CSRTensor.__mro__[1]
_FACTORIZATION = js.linalg.LU.__base__
_OPTIMIZED = inspect.getmodule(_ANY_SPARSE).OptimizedOperator
INTRODUCTION = """# API reference

Everything here is public and stays working. Names that start with an underscore are not.
This page is made from the docstrings. Examples assume `import numpy as np, jitstride as js`.
"""


def members(kind, prefix, inherited_from=object):
    names = (name for name in dir(kind) if not name.startswith("_"))
    own = {name: inspect.getattr_static(kind, name) for name in names}
    return {
        f"{prefix}.{name}": getattr(kind, name)
        for name, member in own.items()
        if member is not inspect.getattr_static(inherited_from, name, None)
    }


def named(module, prefix, names=None):
    return {f"{prefix}.{name}": getattr(module, name) for name in names or module.__all__}


def sections():
    """Return each section's title, and its objects by the name that a program uses."""
    top = lambda names: named(js, "js", names.split())  # noqa: E731
    return {
        "Making tensors": top(
            "tensor from_numpy as_tensor from_dlpack arange zeros ones empty full shares_memory "
            "empty_like zeros_like ones_like view_as_real view_as_complex infer_view_strides"
        ),
        "Copies and arithmetic": top(
            "ascontiguousarray asfortranarray copyto cat stack elementwise where"
        ),
        "Views as functions": top(
            "atleast_1d atleast_2d atleast_3d broadcast_tensors adjoint as_strided broadcast_to "
            "chunk diagonal dsplit flatten flip hsplit imag moveaxis movedim narrow permute ravel "
            "real reshape select split squeeze swapaxes swapdims t tensor_split tile transpose "
            "unbind unflatten unsqueeze vsplit"
        ),
        "Contractions": top("matmul tensordot einsum"),
        "Tensor": top("Tensor") | members(js.Tensor, "t"),
        "Making sparse matrices": top("CSRTensor COOTensor from_scipy from_torch AssemblyPlan")
        | members(js.AssemblyPlan, "plan"),
        "Every sparse matrix: CSR, COO, `A.T` and `A.H`": members(_ANY_SPARSE, "A"),
        "CSRTensor only": members(js.CSRTensor, "CSRTensor", _ANY_SPARSE),
        "COOTensor only": members(js.COOTensor, "COOTensor", _ANY_SPARSE),
        "What `optimize()` returns": members(_OPTIMIZED, "op", _ANY_SPARSE),
        "jitstride.sparse": named(js.sparse, "js.sparse"),
        "jitstride.linalg": named(js.linalg, "js.linalg"),
        "What `amg()` returns": members(js.linalg.amg.__annotations__["return"], "M"),
        "What `splu()` and `cholesky()` return": members(_FACTORIZATION, "F"),
        "From `splu()` only": members(js.linalg.LU, "F", _FACTORIZATION),
        "From `cholesky()` only": members(js.linalg.Cholesky, "F", _FACTORIZATION),
        "SciPy's programs": top("accelerate")
        | members(js.accelerate.__annotations__["return"], "report"),
        "Files": top("load save spy"),
        "Threads and set-up": top("get_num_threads set_num_threads threads warmup show_config"),
        "jitstride.mpi": {"DistributedCSR": DistributedCSR} | members(DistributedCSR, "D"),
    }


_DTYPES = [f"`js.{name}`" for name, value in vars(js).items() if isinstance(value, np.dtype)]
NOTES = {
    "Making tensors": f"NumPy's dtypes are also spelled {', '.join(_DTYPES)}.",
    "Tensor": "The memory formats are `js.contiguous_format`, `js.channels_last` and "
    "`js.channels_last_3d`.",
    "What `optimize()` returns": "It also has `shape`, `dtype`, `nnz`, `nbytes`, `diagonal`, and "
    "the products `@`, `mv`, `mm`,\n`matvec`, `matmat`, `rmatvec` and `rmatmat`.",
}


def call_text(name, member):
    if isinstance(member, property):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    return name + re.sub(r"<class '(\w+)'>", r"\1", str(inspect.Signature(parameters)))


def as_markdown(paragraph):
    heading, _, rest = paragraph.partition("\n")
    if heading.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    if heading == "Returns:":
        return "Returns: " + inspect.cleandoc("\n" + rest)
    if heading not in ("Args:", "Raises:"):
        return paragraph
    lead = "- " if heading == "Args:" else "- Raises "
    return re.sub(r"(?m)^ {8}", "  ", re.sub(r"(?m)^ {4}(\w+):", lead + r"`\1`:", rest))


def page():
    parts = [INTRODUCTION.strip()]
    for title, objects in sections().items():
        parts += [f"## {title}", *filter(None, [NOTES.get(title)])]
        for name, member in objects.items():
            first, *others = inspect.getdoc(member).split("\n\n")
            parts += [f"**`{call_text(name, member)}`**: {first}", *map(as_markdown, others)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("api.md")).write_text(page())
