"""A whole run: select, race, summarise, save."""

import gc
import json

from . import console, libraries, machine, runner, scaling, summary
from .cases import CASES

_SMALL_INPUT = 50_000


def run(options):
    """Return 0, or a message if sparsekit failed or disagreed anywhere."""
    cases, checks = _select(options)
    if not cases and not checks:
        return "nothing matches the selection"
    if options.list:
        print(*(item.name for item in cases + checks), sep="\n")
        return 0

    earlier = _earlier_peers(options)
    wanted = [libraries.OURS] if options.ours_only else list(libraries.LIBRARIES)
    loaded = libraries.load(wanted, options.threads)
    gc.freeze()  # or every collection would walk the peers' millions of objects
    results = {
        "command": options.command,
        "machine": machine.describe(),
        "threads": options.threads,
        "seed": options.seed,
        "bandwidth": machine.streaming_bandwidth(options.threads),
        "versions": {name: library.version for name, library in loaded.items()},
        "missing": [name for name in wanted if name not in loaded],
        "against": options.against and options.against.name,
        "cases": [],
    }
    console.show_table(summary.setup_table(results))
    if options.against:
        print(f"\nPeers' times come from {options.against}: they are not side by side with ours.")

    progress = console.Progress(cases, results["bandwidth"])
    for case in cases:
        record = runner.run_case(case, loaded, options.seed)
        if case.name in earlier:
            record["peers"] = earlier[case.name]
        progress.show(record)
        results["cases"].append(record)
        gc.collect()
    ours = loaded[libraries.OURS]
    results["scaling"] = [scaling.run_check(check, ours, options.seed) for check in checks]

    for table in summary.families_table, summary.memory_table, summary.scaling_table:
        console.show_table(table(results))
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    attempts = [record.get("ours", {}) for record in results["cases"]] + results["scaling"]
    failures = sum("failed" in attempt for attempt in attempts)
    return f"\nsparsekit failed or disagreed in {failures} cases" if failures else 0


def _select(options):
    def is_wanted(name, *families):
        in_family = not options.family or set(families) & set(options.family)
        return in_family and options.k.search(name)

    cases = [
        case
        for case in CASES
        if (options.full or not case.full) and is_wanted(case.name, *_families_of(case))
    ]
    return cases, [check for check in scaling.CHECKS if is_wanted(check.name, "scaling")]


def _families_of(case):
    # Only the clock can tell which calls are small, so selection goes by the input's size.
    is_small = case.params.get("n", _SMALL_INPUT) < _SMALL_INPUT or "matrix" in case.params
    return [case.family, "small"] if is_small else [case.family]


def _earlier_peers(options):
    if not options.against:
        return {}
    earlier = json.loads(options.against.read_text())
    if earlier["threads"] != options.threads:
        raise SystemExit(f"{options.against} was measured with --threads {earlier['threads']}")
    return {record["name"]: record["peers"] for record in earlier["cases"] if "peers" in record}
