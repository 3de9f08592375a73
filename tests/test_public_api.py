"""What a released version promises: its names, and the pickles that it wrote."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import jitstride as js
from support import assert_same

NAMES = """
    AssemblyPlan COOTensor CSRTensor Tensor arange as_tensor ascontiguousarray channels_last
    channels_last_3d contiguous_format copyto empty from_dlpack from_numpy from_scipy from_torch
    full get_num_threads infer_view_strides linalg load ones save set_num_threads shares_memory
    show_config sparse spy tensor threads warmup zeros
    asfortranarray cat elementwise empty_like stack view_as_complex view_as_real zeros_like
    einsum matmul ones_like permute reshape tensordot transpose where complex64 complex128
    float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64
    accelerate
    adjoint as_strided atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to chunk
    diagonal dsplit flatten flip hsplit imag moveaxis movedim narrow ravel real select split squeeze
    swapaxes swapdims t tensor_split tile unbind unflatten unsqueeze vsplit
"""


def test_exported_names():
    public = {name for name in vars(js) if not name.startswith("_")} - {"mpi"}
    assert public - {"bool"} == set(js.__all__) == set(NAMES.split()) and js.bool == np.bool_
    assert " ".join(js.linalg.__all__) == (
        "LU Cholesky ConvergenceError amg axpby bicgstab cg cholesky dot eigsh expm_multiply "
        "factorized gmres lobpcg lsqr minres norm splu spsolve svds"
    )
    assert " ".join(js.sparse.__all__) == (
        "block_array block_diag diags_array eye_array hstack kron kronsum norm tril triu vstack"
    )


@pytest.mark.parametrize("version", ["0.1", "0.2", "0.3", "0.4"])
def test_released_pickles_still_load(version):
    content = (Path(__file__).parent / "data" / f"stored_by_{version}.pickle").read_bytes()
    assert b"jitstride._" not in content.replace(b"jitstride._strided.methods.reductions", b"")
    stored = pickle.loads(content)
    dense = np.array([[1j, 0], [2, 3]])
    expected = dict.fromkeys(("tensor", "csr", "coo", "optimized"), dense)
    for name, matrix in {**expected, "transposed": dense.T, "adjoint": dense.T.conj()}.items():
        assert_same(stored[name] @ np.eye(2), matrix)
    assert_same(stored["plan"].assemble([1, 1j, 3, 1]).toarray(), dense)
    assert stored["format"] is js.channels_last
    if version >= "0.3":
        assert_same(stored["scaled"] @ np.eye(2), 2 * dense)
        error = stored["error"]
        assert type(error) is js.linalg.ConvergenceError and str(error) == "not converged"
        for found, value in zip(
            (error.values, error.vectors, error.residuals), (2, 1, 0.5), strict=True
        ):
            assert found.item() == value
    if version >= "0.4":
        np.testing.assert_allclose(stored["lu"].solve(dense @ [1, 2]), [1, 2])
        np.testing.assert_allclose(stored["factorized"](dense @ [1, 2]), [1, 2])
        np.testing.assert_allclose(stored["cholesky"].solve([6, 7]), [1, 2])
        assert type(stored["cholesky"]) is js.linalg.Cholesky
        np.testing.assert_allclose(stored["slogdet"].sign * np.exp(stored["slogdet"].logabsdet), 3j)
        extremes = stored["extremes"]
        assert (extremes.values.tolist(), extremes.indices.tolist()) == ([4, 3], [0, 1])
