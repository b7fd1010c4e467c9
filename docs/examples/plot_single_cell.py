"""
Single cells: filter, normalise, pseudobulk
===========================================

Take generated counts of 300 genes in 3,000 droplets from a SciPy CSR matrix, without a copy. Drop
the empty droplets and the rare genes, and summarise each type of cell.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse

import sparsekit as sk

rng = np.random.default_rng(0)
n_droplets, n_genes, n_types = 3000, 300, 5

# %%
# Each type has six marker genes, and one droplet in five holds no cell.
types = rng.integers(0, n_types, n_droplets)
rates = np.tile(rng.gamma(0.4, 0.6, n_genes), (n_types, 1))
rates[np.arange(30) // 6, np.arange(30)] += rng.uniform(2, 6, 30)
depths = rng.lognormal(0, 0.3, n_droplets) * np.where(rng.random(n_droplets) < 0.2, 0.1, 1)
matrix = scipy.sparse.csr_array(rng.poisson(depths[:, None] * rates[types]))

# %%
# Masks, scaling and ufuncs all keep the CSR form.
counts = sk.SparseTensor.from_scipy(matrix, copy=False)
genes_seen = counts.count_nonzero(axis=1)
is_cell = genes_seen >= 25
counts, types = counts[is_cell], types[is_cell]
counts = counts[:, counts.count_nonzero(axis=0) >= 20]
logs = np.log1p(counts * (100 / counts.sum(axis=1, keepdims=True)))

# %%
# Statistics include the implicit zeros. A pseudobulk sample is the sum of one type's raw counts.
mean, variance = logs.mean(axis=0), logs.var(axis=0)
variable = np.sort(np.argsort(variance / (mean + 0.1))[-30:])
pseudobulk = sk.segment_sum(counts, types).to_dense()
shares = 100 * pseudobulk / pseudobulk.sum(axis=1, keepdims=True)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
left.hist(genes_seen, bins=np.arange(0, genes_seen.max() + 2, 2))
left.axvline(25, color="black", linestyle="--")
left.set(title=f"{is_cell.sum():,} cells kept", xlabel="Genes seen", ylabel="Droplets")
middle.scatter(mean, variance, s=8)
middle.scatter(mean[variable], variance[variable], s=8)
middle.set(title="The 30 most variable genes", xlabel="Mean", ylabel="Variance")
image = right.imshow(shares[:, variable], aspect="auto")
right.set(title="Pseudobulk", xlabel="Variable gene", ylabel="Type of cell")
figure.colorbar(image, label="Per cent of counts")
plt.show()
