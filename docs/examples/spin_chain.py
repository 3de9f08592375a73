"""The ground state of a Heisenberg ring of spins, from Kronecker products and a sum."""

import numpy as np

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
assert H == H.T

# The ground state has as many spins up as down, and H does not mix such states with others.
is_balanced = np.bitwise_count(np.arange(2**SPINS)) == SPINS // 2
sector = H[is_balanced][:, is_balanced]

# Shifted so, the lowest energy is the largest in size, and the power method finds it.
shift = js.sparse.norm(sector, np.inf)
shifted = (shift * js.sparse.eye_array(sector.shape[0]) - sector).optimize()
state = np.random.default_rng(0).standard_normal(sector.shape[0])
for _ in range(1000):
    state = shifted @ state
    state /= js.linalg.norm(state)
energy = js.linalg.dot(state, sector @ state)

print(f"{sector}: ground-state energy {energy:.9f}")
assert np.isclose(energy, np.linalg.eigvalsh(sector.toarray())[0])
