"""A whole run: select, race, summarise, save."""

import gc
import json

from . import console, families, footprint, machine, runner, scaling, summary, sweep
from .cases import CASES
from .libraries import OURS, Registry

_FEW_ITEMS = 100_000


def run(options):
    """Return 0, or a message if sparsekit failed or disagreed anywhere."""
    cases, checks = _select(options)
    if not cases and not checks:
        return "nothing matches the selection"
    if options.list:
        print(*(item.name for item in cases + checks), sep="\n")
        return 0

    earlier = _earlier_peers(options)
    shortlist = json.loads(options.shortlist.read_text())["cases"] if options.shortlist else []
    outclassed = {record["name"]: runner.outclassed(record) for record in shortlist}
    libraries = Registry(options.threads, [] if options.ours_only else options.peer)
    results = {
        "machine": machine.describe(),
        "threads": options.threads,
        "seed": options.seed,
        "versions": libraries.versions,
        "side_by_side": not options.against,
        "cases": [],
        "scaling": [],
    }
    try:
        progress = console.Progress(cases)
        for case in cases:
            left_out = outclassed.get(case.unscaled_name, ())
            record = runner.run_case(case, libraries, options.seed, left_out)
            if case.name in earlier:
                record["peers"] = earlier[case.name]
            progress.show(record)
            results["cases"].append(record)
            gc.collect()
        for check in checks:
            results["scaling"].append(scaling.run_check(check, libraries.get(OURS), options.seed))
        if not options.no_peaks:
            raced = zip(cases, results["cases"], strict=True)
            jobs = [(case, record) for case, record in raced if case.family == families.JOBS]
            footprint.add_peaks(jobs, options.threads, options.seed)
    finally:  # an interrupted run keeps what it has
        if options.json:
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(results, indent=1) + "\n")

    console.show_summary(summary.merge([results]))
    attempts = [record.get("ours", {}) for record in results["cases"]] + results["scaling"]
    failures = sum("failed" in attempt for attempt in attempts)
    return f"\nsparsekit failed or disagreed in {failures} cases" if failures else 0


def _select(options):
    def is_wanted(name, *candidates):
        in_family = not options.family or set(candidates) & set(options.family)
        return in_family and options.k.search(name)

    cases = [
        case
        for case in (sweep.draw(options.sweep, options.seed) if options.sweep else CASES)
        if (options.full or not case.full) and is_wanted(case.name, *_families_of(case))
    ]
    jobs = [case for case in cases if case.family == families.JOBS]
    calls = [case for case in cases if case.family != families.JOBS]
    checks = [check for check in scaling.CHECKS if is_wanted(check.name, "scaling")]
    if options.sweep:
        return calls, []
    return [job.scaled(scale) for scale in options.scale for job in jobs] + calls, checks


def _families_of(case):
    # An input's bytes are known only once it is built, so this selects all that may be small.
    may_be_small = case.params.get("n", _FEW_ITEMS) < _FEW_ITEMS or "matrix" in case.params
    if may_be_small and case.family != families.JOBS:
        return [case.family, families.SMALL]
    return [case.family]


def _earlier_peers(options):
    if not options.against:
        return {}
    earlier = json.loads(options.against.read_text())
    if earlier["threads"] != options.threads:
        raise SystemExit(f"{options.against} was measured with --threads {earlier['threads']}")
    return {record["name"]: record["peers"] for record in earlier["cases"] if "peers" in record}
