"""
Filter a SciPy matrix
=====================

Clean a matrix of links between 600 pages: drop the weak links, then the pages that link to nearly
everything, and hand the rest back to SciPy to find its communities.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

import sparsekit as sk

rng = np.random.default_rng(0)
n_pages = 600

# %%
# Four communities have strong links. Weak links and twelve spam pages hide them.
community = np.repeat(np.arange(4), [220, 160, 130, 90])
chance = np.where(community[:, None] == community, 0.06, 0.0)
spam = rng.choice(n_pages, 12, replace=False)
chance[spam] = chance[:, spam] = 0.6
strong = scipy.sparse.csr_array(rng.random(chance.shape) < chance)
weak = 0.3 * scipy.sparse.random_array(chance.shape, density=0.04, rng=rng)
links = sk.SparseTensor.from_scipy(strong + weak)

# %%
# `~SparseTensor.retain` filters entries, and `~SparseTensor.boolean_mask` filters rows or columns.
# With ``compact=True`` the remaining pages are renumbered.
heavy = links.retain(links.values > 0.5)
is_honest = heavy.count_nonzero(axis=1) < 100
clean = heavy.boolean_mask(is_honest, compact=True).boolean_mask(is_honest, axis=1, compact=True)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.9), layout="constrained")
stages = {"All links": links, "Strong links": heavy, "Without spam": clean}
for ax, (title, stage) in zip(axes, stages.items(), strict=True):
    matrix = stage.to_scipy("csr")
    n_components, _ = connected_components(matrix)
    ax.spy(matrix, markersize=0.6, markeredgewidth=0)
    ax.set_title(f"{title}\n{stage.nnz:,} entries, components: {n_components}")
    ax.xaxis.tick_bottom()
plt.show()
