"""
Voxelise a point cloud
======================

Reduce a noisy scan of 300,000 points to a grid of voxels, and remove the stray returns by how few
points share their voxel.
"""

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

rng = np.random.default_rng(0)
n_surface, n_stray, voxel_size, shape = 280_000, 20_000, 0.1, (32, 32, 12)

# %%
# The scan is a torus whose brightness varies around it, in a haze that reaches beyond the grid.
around, across = rng.uniform(0, 2 * np.pi, (2, n_surface))
radius = 1 + 0.35 * np.cos(across)
surface = np.stack([radius * np.cos(around), radius * np.sin(around), 0.35 * np.sin(across)], 1)
points = np.concatenate([rng.normal(surface, 0.01), rng.uniform(-2, 2, (n_stray, 3))])
brightness = rng.normal(np.concatenate([np.sin(3 * around), np.zeros(n_stray)]), 1.0)

# %%
# `scatter_nd` counts the points of each voxel and adds up their brightness. ``mode="drop"`` skips
# those outside the grid.
cells = np.floor(points / voxel_size + np.array(shape) / 2).astype(int)
counts = sk.scatter_nd(cells, 1, shape, mode="drop")
means = sk.scatter_nd(cells, brightness, shape, mode="drop") / np.maximum(counts, 1)
is_solid = counts >= 20

# %%
# `gather_nd` carries the verdict back to the points.
is_kept = sk.gather_nd(is_solid, cells, mode="drop")
print(f"Kept {is_kept[:n_surface].mean():.1%} of the surface points")
print(f"Kept {is_kept[n_surface:].mean():.1%} of the stray points")

figure, (scan, grid) = plt.subplots(
    1, 2, figsize=(10, 4.4), layout="constrained", subplot_kw={"projection": "3d"}
)
scan.scatter(*points[::20].T, c=brightness[::20], s=1, vmin=-1, vmax=1)
scan.set(title="Every 20th point, by brightness", xticks=[-2, 0, 2], yticks=[-2, 0, 2])
grid.voxels(is_solid, facecolors=plt.cm.viridis((means + 1) / 2))
grid.set(title=f"{is_solid.sum():,} voxels, by mean brightness", aspect="equal", zticks=[2, 10])
plt.show()

# %%
# For a grid too fine to allocate, `Segments.from_keys` finds the voxels in use, and `segment_mean`
# their centroids.
fine = np.floor(points[is_kept] / 0.02).astype(int)
centroids = sk.segment_mean(points[is_kept], sk.Segments.from_keys(*fine.T))
print(f"{len(fine):,} points give {len(centroids):,} centroids")
