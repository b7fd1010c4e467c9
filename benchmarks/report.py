"""Write a chart and reStructuredText tables from saved results, for the manual to include."""

import argparse
import json
import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from . import summary


def to_rst(table):
    if not table.rows:
        return f"{table.title}: nothing to list.\n"
    lines = [f".. list-table:: {table.title}", "   :header-rows: 1", ""]
    for row in table.header, *table.rows:
        lines += [f"   {' ' if i else '*'} - {_escape(cell)}" for i, cell in enumerate(row)]
    return "\n".join(lines) + "\n"


def draw_chart(results):
    """One dot per case and one row per family."""
    rows = {
        title: np.array([outcome.ratio for outcome in outcomes])
        for title, outcomes in summary.grouped(results.outcomes).items()
    }
    figure = Figure(figsize=(9, 1.6 + 0.55 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for y, row in enumerate(rows.values()):
        jitter = np.linspace(-0.25, 0.25, len(row) + 2)[1:-1]
        colours = np.where(row < 1, "tab:orange", "tab:blue")
        axes.scatter(row, y + jitter, s=16, c=colours, alpha=0.75, linewidths=0)
        span = y - 0.36, y + 0.36
        axes.vlines(np.exp(np.log(row).mean()), *span, "black", lw=2, label="geometric mean")
    axes.axvline(1, color="grey", lw=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel(summary.families_table(results).title)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(f"{results.setup['CPU']}, threads: {results.threads}", loc="left")
    legend = {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(legend.values(), legend, loc="outside lower right", frameon=False)
    return figure


def _escape(cell):
    cell = re.sub(r"(?<=\d) (?=(us|ms|s|[kMG]?B)$)", "\N{NO-BREAK SPACE}", cell)
    # A lone dash would start a list, and a name such as index_add_ would be a link.
    return "\\-" if cell == "-" else cell.translate({ord(c): "\\" + c for c in "\\_*`|"})


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument(
        "runs",
        type=Path,
        nargs="+",
        help="files from python -m benchmarks --json. A later one replaces an earlier one's cases, "
        "or adds a column if it has another thread count",
    )
    parser.add_argument("out_dir", type=Path)
    options = parser.parse_args()
    results = summary.merge([json.loads(path.read_text()) for path in options.runs])
    options.out_dir.mkdir(parents=True, exist_ok=True)
    draw_chart(results).savefig(options.out_dir / "ratios.png", dpi=150)
    for name, table in summary.TABLES.items():
        (options.out_dir / f"{name}.rst").write_text(to_rst(table(results)), "utf-8")


if __name__ == "__main__":
    main()
