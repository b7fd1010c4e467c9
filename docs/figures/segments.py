"""Draw the three ways to name segments, for the guide."""

import matplotlib.pyplot as plt
import numpy as np

import sparsekit as sk

COLOURS = ["#9ecae1", "#fdd0a2", "#a1d99b"]
GREY = "#e8e8e8"


def row(ax, y, label, values, colours):
    """Draw a centred row of boxes, and return where each is."""
    xs = np.arange(len(values)) - (len(values) - 1) / 2
    ax.text(-2.65, y, label, ha="right", va="center", family="monospace", size=9)
    for x, value, colour in zip(xs, values, colours, strict=True):
        ax.add_patch(plt.Rectangle((x - 0.45, y - 0.35), 0.9, 0.7, color=colour))
        ax.text(x, y, value, ha="center", va="center")
    return xs


def arrows(ax, starts, top, ends, bottom):
    style = {"arrowstyle": "->", "color": "0.35", "shrinkA": 0, "shrinkB": 1}
    for start, end in zip(starts, ends, strict=True):
        ax.annotate("", (end, bottom + 0.35), (start, top - 0.35), arrowprops=style)


def reduction(ax, label, values, ids, result):
    xs = row(ax, 2, label, values, [COLOURS[i] for i in ids])
    arrows(ax, xs, 2, row(ax, 0, "sum", result, COLOURS)[ids], 0)


figure, (by_ids, by_offsets, gathered) = plt.subplots(1, 3, figsize=(9, 2.9), layout="tight")
data = [1, 2, 3, 4, 5]

ids = [2, 0, 2, 0, 1]
row(by_ids, 2.8, "ids", ids, ["white"] * 5)
reduction(by_ids, "data", data, ids, sk.segment_sum(data, ids))

offsets = [0, 2, 2, 5]
segments = sk.Segments.from_offsets(offsets)
by_offsets.text(-2.85, 2.95, "offsets", ha="right", va="center", family="monospace", size=9)
for offset in set(offsets):
    by_offsets.plot([offset - 2.5] * 2, [1.6, 2.65], color="black", linewidth=1)
    label = ", ".join([str(offset)] * offsets.count(offset))
    by_offsets.text(offset - 2.5, 2.95, label, ha="center", va="center")
reduction(by_offsets, "data", data, segments.ids, sk.segment_sum(data, segments))

table, indices, ids = [10, 20, 30], [0, 2, 2, 1, 0], [0, 0, 1, 2, 2]
arrows(gathered, row(gathered, 4.6, "data", table, [GREY] * 3)[indices], 4.6, range(-2, 3), 2.8)
row(gathered, 2.8, "indices", indices, [GREY] * 5)
reduction(gathered, "ids", ids, ids, sk.sparse_segment_sum(table, indices, ids))

for ax, title in zip(figure.axes, ["By ids", "By offsets", "Gather, then reduce"], strict=True):
    ax.set(title=title, xlim=(-4.1, 2.7), ylim=(-0.5, 5.1))
    ax.axis("off")
