"""
Weather stations with gaps
==========================

Summarise ten years of daily readings by station and month, and find the days that were most
unusual. The rows are in no order, the keys are names and dates, and some readings are missing.
"""

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

rng = np.random.default_rng(0)
climates = {"Tromsø": (3, 8), "Lisbon": (17, 6), "Hobart": (13, -4)}  # mean and summer's swing
days = np.arange("2015-01-01", "2025-01-01", dtype="datetime64[D]")

# %%
# Simulate the table. One reading in ten is lost, and Hobart's sensor fails every February.
site, day = np.divmod(rng.permutation(len(climates) * len(days)), len(days))
station, date = np.array(list(climates))[site], days[day]
month = date.astype("datetime64[M]").astype(int) % 12 + 1
mean, swing = np.array(list(climates.values()))[site].T
celsius = rng.normal(mean - swing * np.cos((day - 20) * 2 * np.pi / 365.25), 2.5)
celsius[(rng.random(len(day)) < 0.1) | ((station == "Hobart") & (month == 2))] = np.nan

# %%
# Group once, by both keys. ``skipna`` leaves the gaps out, and a month with no reading stays NaN.
months = sk.Segments.from_keys(station, month)
low, median, high = sk.segment_quantile(celsius, months, q=[0.1, 0.5, 0.9], skipna=True)

# %%
# `Segments.expand` carries each month's median back to its rows, and `segment_topk` finds the days
# furthest above it.
anomaly = celsius - months.expand(median)
stations = sk.Segments.from_keys(station)
excess, rows = sk.segment_topk(anomaly, stations, k=3, skipna=True)

figure, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
for name, its_excess, its_rows in zip(*stations.keys, excess, rows, strict=True):
    print(f"{name}: {its_excess[0]:.1f} °C above the median on {date[its_rows[0]]}")
    own = months.keys[0] == name
    (line,) = axes.plot(months.keys[1][own], median[own], marker=".", label=name)
    axes.fill_between(months.keys[1][own], low[own], high[own], color=line.get_color(), alpha=0.2)
    axes.scatter(month[its_rows], celsius[its_rows], color=line.get_color(), marker="^")
axes.set(title="Median, middle 80% and most unusual days", xlabel="Month", ylabel="°C")
axes.legend()
plt.show()
