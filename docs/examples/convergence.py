"""Plot the residuals of several methods and preconditioners into convergence.png."""

import numpy as np
from matplotlib.figure import Figure

import jitstride as js


def transport(n, wind):
    """Diffusion on n x n points, with a wind along one axis."""
    upwind = wind / n
    across = js.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    along = across + js.sparse.diags_array([-upwind, upwind], offsets=[-1, 0], shape=(n, n))
    eye = js.sparse.eye_array(n)
    return js.sparse.kron(along, eye) + js.sparse.kron(eye, across)


def draw(ax, A, solve, M, colour, label):
    b, residuals = np.ones(A.shape[0]), []
    _, info = solve(A, b, rtol=1e-8, M=M, residuals=residuals)
    assert info == 0
    print(label := f"{label}, {M}: {len(residuals)} steps")
    steps, style = 1 + np.arange(len(residuals)), "-" if M == "amg" else "--"
    ax.loglog(steps, residuals / js.linalg.norm(b), style, color=colour, label=label)


figure = Figure((9, 4.6), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
for M in ("jacobi", "amg"):
    for n, colour in (100, "C0"), (400, "C1"):
        draw(left, transport(n, wind=0), js.linalg.cg, M, colour, f"{n} x {n}")
    for solve, colour in (js.linalg.gmres, "C2"), (js.linalg.bicgstab, "C3"):
        draw(right, transport(200, wind=20), solve, M, colour, solve.__name__)
left.set(title="Diffusion, by cg", xlabel="step", ylabel="norm(b - A x) / norm(b)")
right.set(title="With a wind, on 200 x 200 points", xlabel="step")
for ax in (left, right):
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, fontsize=8, frameon=False)
figure.savefig("convergence.png", dpi=110)
