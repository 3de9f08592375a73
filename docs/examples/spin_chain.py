"""The ground state of a ring of spins, and a plot of how a flipped one spreads: spin_chain.png."""

import numpy as np
from matplotlib.figure import Figure

import jitstride as js

SPINS = 12
UP, DOWN, Z = np.eye(2, k=1), np.eye(2, k=-1), np.diag([0.5, -0.5])


def at(operator, site):
    """The operator on one site, and the identity on the others."""
    before, after = (js.sparse.eye_array(2**count) for count in (site, SPINS - 1 - site))
    return js.sparse.kron(js.sparse.kron(before, operator), after)


H = sum(
    weight * at(first, site) @ at(second, (site + 1) % SPINS)
    for site in range(SPINS)
    for weight, first, second in ((1, Z, Z), (0.5, UP, DOWN), (0.5, DOWN, UP))
).eliminate_zeros()

energies, states = js.linalg.eigsh(H, 4, which="SA")
print("lowest energies:", energies.round(9))
assert np.isclose(energies[0], -5.387390917) and np.allclose(energies[1:], energies[1])  # a triplet

flipped = at(UP, SPINS // 2) @ states[:, 0]
flipped /= js.linalg.norm(flipped)
history = js.linalg.expm_multiply(H, flipped, start=0, stop=5, num=101, t=-1j)
spins = abs(history) ** 2 @ np.transpose([at(Z, site).diagonal() for site in range(SPINS)])
print(f"the total spin stays {spins[-1].sum():.12f}")
assert np.allclose(spins.sum(1), 1)

figure = Figure((6, 4), layout="constrained")
ax = figure.subplots()
mesh = ax.pcolormesh(
    range(SPINS), np.linspace(0, 5, 101), spins, cmap="RdBu_r", vmin=-0.5, vmax=0.5
)
ax.set(title="After raising one spin of the ground state", xlabel="site", ylabel="time")
figure.colorbar(mesh, label="mean spin along z")
figure.savefig("spin_chain.png", dpi=110)
