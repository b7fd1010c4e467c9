"""Turn records into ratios and tables, for the console and the manual alike."""

from statistics import geometric_mean
from typing import NamedTuple

from .families import JOBS, TITLES


class Outcome(NamedTuple):
    """A case that we ran, set against its fastest peer if it has one."""

    name: str
    family: str
    scale: float
    peer: str
    ours: dict
    theirs: dict

    @property
    def ratio(self):
        return self.theirs["time"] / self.ours["time"] if self.theirs else None

    @property
    def group(self):
        title = TITLES[self.family]
        return title if self.scale == 1 else f"{title}, at {self.scale:.2g}x the size"


class Results(NamedTuple):
    """One or more runs on one machine."""

    setup: dict
    threads: int  # of the first run, which the tables describe
    by_threads: dict  # a list of outcomes for each thread count
    checks: list
    side_by_side: bool

    @property
    def outcomes(self):
        return self.by_threads[self.threads]


class Table(NamedTuple):
    title: str
    header: list
    rows: list


CASE_HEADER = ["Case", "Ours", "Fastest peer", "Its time", "Ratio"]


def merge(runs):
    """Combine saved runs. Of a case that ran twice with the same threads, the later counts."""
    first = runs[0]
    records, checks, versions = {}, {}, {}
    for run in runs:
        if run["machine"] != first["machine"]:
            raise ValueError(f"runs on two machines: {first['machine']} and {run['machine']}")
        records.setdefault(run["threads"], {}).update({r["name"]: r for r in run["cases"]})
        if run["threads"] == first["threads"]:
            checks |= {check["name"]: check for check in run["scaling"]}
        versions |= run["versions"]
    return Results(
        setup=first["machine"] | {"Threads": first["threads"]} | versions,
        threads=first["threads"],
        by_threads={
            threads: list(filter(None, map(outcome_of, by_name.values())))
            for threads, by_name in records.items()
        },
        checks=list(checks.values()),
        side_by_side=all(run["side_by_side"] for run in runs),
    )


def fastest_peer(record):
    """The label of a record's fastest peer, or None."""
    finalists = {
        label: result["time"]
        for label, result in record.get("peers", {}).items()
        if result.get("finalist")
    }
    return min(finalists, key=finalists.get, default=None)


def outcome_of(record):
    """A record's `Outcome`, or None if our entry was skipped or failed."""
    if "time" not in record.get("ours", {}):
        return None
    label = fastest_peer(record)
    theirs = record["peers"].get(label, {})
    peer = label + " (inaccurate)" * theirs["inaccurate"] if label else "-"
    return Outcome(record["name"], record["family"], record["scale"], peer, record["ours"], theirs)


def grouped(outcomes):
    """The outcomes that have a peer, by the title of their group, whole jobs first."""
    families, groups = list(TITLES), {}
    for outcome in sorted(outcomes, key=lambda o: (families.index(o.family), o.scale != 1)):
        if outcome.ratio:
            groups.setdefault(outcome.group, []).append(outcome)
    return groups


def case_row(outcome):
    ours, theirs = _seconds(outcome.ours["time"]), _seconds(outcome.theirs.get("time"))
    return [outcome.name, ours, outcome.peer, theirs, _times(outcome.ratio)]


def jobs_table(results):
    jobs = [outcome for outcome in results.outcomes if outcome.family == JOBS]
    rows = [
        [*case_row(job), _bytes(job.ours.get("peak_bytes")), _bytes(job.theirs.get("peak_bytes"))]
        for job in [job for job in jobs if job.scale == 1] or jobs
    ]
    return Table(TITLES[JOBS], ["Job", *CASE_HEADER[1:], "Our memory", "Its memory"], rows)


def families_table(results):
    others = {
        f"Mean on {threads} thread{'s' * (threads > 1)}": grouped(outcomes)
        for threads, outcomes in results.by_threads.items()
        if threads != results.threads
    }
    rows = []
    for title, outcomes in grouped(results.outcomes).items():
        worst = min(outcomes, key=lambda outcome: outcome.ratio)
        means = [_mean(outcomes)]
        for again in (groups.get(title) for groups in others.values()):
            is_partial = again and len(again) != len(outcomes)
            means.append(_mean(again) + (f" (of {len(again)})" if is_partial else ""))
        rows.append([title, str(len(outcomes)), *means, _times(worst.ratio), worst.name])
    title = "Fastest peer's time over ours"
    if not results.side_by_side:
        title += " (peers' times from an earlier run, not side by side)"
    return Table(title, ["Family", "Cases", "Geometric mean", *others, "Worst", "Worst case"], rows)


def losses_table(results):
    losses = [outcome for outcome in results.outcomes if outcome.ratio and outcome.ratio < 1]
    losses.sort(key=lambda outcome: outcome.ratio)
    title = f"A peer wins {len(losses)} of {sum(bool(o.ratio) for o in results.outcomes)} cases"
    return Table(title, CASE_HEADER, [case_row(outcome) for outcome in losses])


def memory_table(results):
    traced, rows = [outcome for outcome in results.outcomes if "extra_bytes" in outcome.ours], []
    for family, title in TITLES.items():
        if members := [outcome for outcome in traced if outcome.family == family]:
            top = max(members, key=lambda outcome: outcome.ours["extra_bytes"])
            sizes = top.ours["extra_bytes"], top.ours["bytes"]
            rows.append([title, *map(_bytes, sizes), top.name])
    header = ["Family", "Peak extra", "Input and result", "Case"]
    return Table("Peak memory beyond inputs and result", header, rows)


def scaling_table(results):
    rows = [
        [check["name"], check.get("failed") or f"{check['value']:.3g}{check['unit']}"]
        for check in results.checks
    ]
    return Table("Scaling and fixed costs", ["Check", "Measured"], rows)


def setup_table(results):
    rows = [[name, str(value or "not installed")] for name, value in results.setup.items()]
    return Table("Hardware and versions", ["Item", "Value"], rows)


TABLES = {
    "jobs": jobs_table,
    "families": families_table,
    "losses": losses_table,
    "memory": memory_table,
    "scaling": scaling_table,
    "setup": setup_table,
}


def _mean(outcomes):
    return _times(outcomes and geometric_mean(outcome.ratio for outcome in outcomes))


def _times(ratio):
    return f"{ratio:.2f}x" if ratio else "-"


def _seconds(seconds):
    return _scaled(seconds * 1e6, ["us", "ms", "s"]) if seconds else "-"


def _bytes(count):
    return "-" if count is None else _scaled(count, ["B", "kB", "MB", "GB"])


def _scaled(value, units):
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:.3g} {units[0]}"
