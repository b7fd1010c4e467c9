"""
Assemble and solve a finite-element problem
===========================================

Find the temperature of an evenly heated plate whose edge is held at zero, first in one material and
then with an insulating ring. Each triangle adds a 3 x 3 block to the stiffness matrix, and the
blocks overlap: repeated coordinates that mean their sum.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.tri import Triangulation
from scipy.sparse.linalg import cg

import sparsekit as sk

# %%
# Mesh the unit disc with rings of nodes, and compute each linear element's block.
n_rings = 40
rings = [
    ring / n_rings * np.exp(2j * np.pi * np.arange(6 * ring) / (6 * ring))
    for ring in range(1, n_rings + 1)
]
nodes = np.concatenate([[0], *rings])
mesh = Triangulation(nodes.real, nodes.imag)
is_free = abs(nodes) < 1 - 1e-9

corners = nodes[mesh.triangles]
sides = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
areas = abs((sides[:, 0].conj() * sides[:, 1]).imag) / 2
blocks = (sides[:, :, None].conj() * sides[:, None, :]).real / (4 * areas[:, None, None])

# %%
# Sort the coordinates once. ``slots`` says where each block's entries land, so the matrix for any
# material is one `segment_sum`. The load is a `scatter_nd` of a third of each area to each corner.
rows, columns = np.repeat(mesh.triangles, 3), np.tile(mesh.triangles, 3).ravel()
entries = sk.SparseTensor((rows, columns), blocks.ravel(), (len(nodes), len(nodes)))
pattern, slots = entries.coalesce(return_inverse=True)
load = sk.scatter_nd(mesh.triangles[..., None], areas[:, None] / 3, nodes.shape)
print(f"{entries.nnz:,} contributions merge into {pattern.nnz:,} entries.")


def solve(conductivity):
    values = sk.segment_sum((conductivity[:, None, None] * blocks).ravel(), slots)
    stiffness = pattern.with_values(values)[is_free][:, is_free]
    temperature = np.zeros(len(nodes))
    temperature[is_free] = cg(stiffness, load[is_free], rtol=1e-10)[0]
    return temperature


# %%
# One material has an exact solution to check against.
plain = solve(np.ones(len(areas)))
print(f"Largest error: {abs(plain - (1 - abs(nodes) ** 2) / 4).max():.1e}")

centres = corners.mean(axis=1)
in_ring = (abs(abs(centres) - 0.55) < 0.05) & (abs(np.angle(centres)) > 0.5)
insulated = solve(np.where(in_ring, 0.03, 1.0))

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
levels = np.linspace(0, insulated.max(), 21)
cases = {"One material": plain, "An insulating ring, open to the right": insulated}
for ax, (title, temperature) in zip(axes, cases.items(), strict=True):
    contours = ax.tricontourf(mesh, temperature, levels=levels, cmap="inferno")
    ax.set(title=title, aspect="equal")
    ax.axis("off")
figure.colorbar(contours, ax=axes, label="Temperature", format="%.2f")
plt.show()
