"""Turn records into ratios and tables, for the console and the manual alike."""

import re
from statistics import geometric_mean
from typing import NamedTuple

from . import targets


class Outcome(NamedTuple):
    """A case that we ran, set against its fastest peer if it has one."""

    name: str
    family: str
    time: float
    peer: str
    peer_time: float | None
    share: float | None
    bytes: int
    extra_bytes: int

    @property
    def ratio(self):
        return self.peer_time and self.peer_time / self.time


class Table(NamedTuple):
    title: str
    header: list
    rows: list


CASE_HEADER = ["Case", "Ours", "Fastest peer", "Its time", "Ratio", "Bandwidth"]


def outcome_of(record, bandwidth):
    """A record's `Outcome`, or None if our entry was skipped or failed."""
    ours = record.get("ours", {})
    if "time" not in ours:
        return None
    timed = [
        (result["time"], label + " (inaccurate)" * result["inaccurate"])
        for label, result in record["peers"].items()
        if "time" in result
    ]
    peer_time, peer = min(timed, default=(None, "-"))
    is_large = ours["bytes"] >= targets.LARGE_BYTES
    return Outcome(
        name=record["name"],
        family="small" if ours["time"] < targets.SMALL_CALL else record["family"],
        time=ours["time"],
        peer=peer,
        peer_time=peer_time,
        share=ours["bytes"] / ours["time"] / bandwidth if is_large else None,
        bytes=ours["bytes"],
        extra_bytes=ours["extra_bytes"],
    )


def outcomes_of(results):
    outcomes = (outcome_of(record, results["bandwidth"]) for record in results["cases"])
    return [outcome for outcome in outcomes if outcome]


def case_row(outcome):
    share = f"{outcome.share:.0%}" if outcome.share else "-"
    ours, theirs = _seconds(outcome.time), _seconds(outcome.peer_time)
    return [outcome.name, ours, outcome.peer, theirs, _times(outcome.ratio), share]


def families_table(results):
    raced = [outcome for outcome in outcomes_of(results) if outcome.ratio]
    groups = [
        (target, [o for o in raced if o.family == family])
        for family, target in targets.FAMILIES.items()
    ] + [
        (target, [o for o in raced if o.family != "small" and re.search(pattern, o.name)])
        for pattern, target in targets.HIGHLIGHTS.items()
    ]
    title = "Fastest peer's time over ours"
    if results["against"]:
        title += " (peers' times from an earlier run, not side by side)"
    header = ["Family", "Cases", "Geometric mean", "Aim", "Worst", "Floor", "Met", "Worst case"]
    return Table(title, header, [_family_row(*group) for group in groups if group[1]])


def losses_table(results):
    losses = [outcome for outcome in outcomes_of(results) if outcome.ratio and outcome.ratio < 1]
    losses.sort(key=lambda outcome: outcome.ratio)
    return Table("Cases where a peer wins", CASE_HEADER, [case_row(o) for o in losses])


def memory_table(results):
    outcomes, rows = outcomes_of(results), []
    for family, target in targets.FAMILIES.items():
        if members := [outcome for outcome in outcomes if outcome.family == family]:
            top = max(members, key=lambda outcome: outcome.extra_bytes)
            rows.append([target.title, _bytes(top.extra_bytes), _bytes(top.bytes), top.name])
    header = ["Family", "Peak extra", "Input and result", "Case"]
    return Table("Peak memory beyond inputs and result", header, rows)


def scaling_table(results):
    rows = [
        [
            check["name"],
            check.get("failed") or f"{check['value']:.3g}{check['unit']}",
            f"{check['limit']:g}{check['unit']}",
            _yes("value" in check and check["value"] <= check["limit"]),
        ]
        for check in results["scaling"]
    ]
    return Table("Scaling and fixed costs", ["Check", "Measured", "Limit", "Met"], rows)


def setup_table(results):
    facts = results["machine"] | {
        "Threads": results["threads"],
        "Streaming bandwidth": f"{results['bandwidth'] / 1e9:.1f} GB/s",
        "Command": results["command"],
    }
    facts |= results["versions"] | dict.fromkeys(results["missing"], "not installed, skipped")
    rows = [[name, str(value)] for name, value in facts.items()]
    return Table("Hardware and versions", ["Item", "Value"], rows)


def _family_row(target, outcomes):
    mean = geometric_mean(outcome.ratio for outcome in outcomes)
    worst = min(outcomes, key=lambda outcome: outcome.ratio)
    met = mean >= (target.mean or 0) and all(_clears(o, target.worst or 0) for o in outcomes)
    return [
        target.title,
        str(len(outcomes)),
        *map(_times, (mean, target.mean, worst.ratio, target.worst)),
        _yes(met) if target.mean or target.worst else "-",
        worst.name,
    ]


def _clears(outcome, floor):
    is_float32 = "dtype=" not in outcome.name  # the builders' default
    if outcome.family == "bags" and "embedding_bag" in outcome.peer and is_float32:
        floor = min(floor, targets.EMBEDDING_BAG_WORST)
    return outcome.ratio >= floor or (outcome.share or 0) >= targets.AT_THE_LIMIT


def _yes(met):
    return "yes" if met else "no"


def _times(ratio):
    return f"{ratio:.2f}x" if ratio else "-"


def _seconds(seconds):
    return _scaled(seconds * 1e6, ["us", "ms", "s"]) if seconds else "-"


def _bytes(count):
    return _scaled(count, ["B", "kB", "MB", "GB"])


def _scaled(value, units):
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:.3g} {units[0]}"
