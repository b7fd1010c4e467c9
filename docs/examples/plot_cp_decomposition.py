"""
Find patterns with a CP decomposition
=====================================

Taxi trips are a tensor of origin x destination x hour. Approximating it by a sum of a few outer
products finds the flows that it is made of: who goes where, and when.
"""

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

rng = np.random.default_rng(0)
n_zones, n_trips, rank = 2000, 500_000, 3

# %%
# There are three flows, each between its own popular zones and around its own hour.
flow = rng.integers(rank, size=n_trips)
favourites = rng.integers(n_zones, size=(2, rank, n_zones))
origin, destination = favourites[[[0], [1]], flow, rng.geometric(0.02, (2, n_trips)) % n_zones]
hour = np.rint(rng.normal(np.array([8, 17, 22])[flow], 1.5)).astype(int) % 24

trips = sk.SparseTensor((origin, destination, hour), 1.0, (n_zones, n_zones, 24)).coalesce()
print(f"{trips.nnz:,} of {trips.size:,} cells have a trip")

# %%
# Alternating least squares solves for one factor at a time. Nearly all of its work is the product
# of the tensor with the other two, which `einsum` does in one pass over the entries.
factors = [rng.random((length, rank)) for length in trips.shape]
subscripts = ["ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,ir,jr->kr"]
squared_norm, errors = sk.einsum("ijk,ijk->", trips, trips), []

for _ in range(20):
    for axis in range(3):
        first, second = factors[:axis] + factors[axis + 1 :]
        product = sk.einsum(subscripts[axis], trips, first, second)
        gram = (first.T @ first) * (second.T @ second)
        factors[axis] = product @ np.linalg.pinv(gram)
    # At the least-squares solution, the model's squared norm equals its product with the data.
    errors.append(np.sqrt(1 - np.vdot(product, factors[2]) / squared_norm))

# %%
# The factor along the hours shows the three flows. What is left over is the noise of counting.
figure, (fit, profiles) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
fit.plot(range(1, 21), errors, marker=".")
fit.set(title="Relative error", xlabel="Sweep", xticks=range(0, 21, 5))
profiles.plot(factors[2] / factors[2].sum(axis=0))
profiles.set(title="Share of each flow by hour", xlabel="Hour", xticks=range(0, 24, 4))
plt.show()
