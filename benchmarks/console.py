"""Print progress and tables as plain text."""

from . import summary


class Progress:
    """Prints a line per case, as soon as it has run."""

    def __init__(self, cases):
        name_width = max((len(case.name) for case in cases), default=0)
        self._line = f"{{:{name_width}}} {{:>8}}  {{:36}} {{:>8}} {{:>8}}"
        if cases:
            print("\n" + self._line.format(*summary.CASE_HEADER))

    def show(self, record):
        if outcome := summary.outcome_of(record):
            print(self._line.format(*summary.case_row(outcome)))
        elif "skipped" in record:
            print(f"{record['name']}  skipped: {record['skipped']}")
        else:
            print(f"{record['name']}  FAILED: {record['ours']['failed']}")
        peers = record.get("peers", {})
        if inaccurate := [label for label, result in peers.items() if result.get("inaccurate")]:
            print(f"    inaccurate: {', '.join(inaccurate)}")
        for label, result in peers.items():
            if "failed" in result:
                print(f"    {label} failed: {result['failed'].splitlines()[0]}")


def show_summary(results):
    for table in summary.TABLES.values():
        show_table(table(results))
    for check in results.checks:
        if check.get("value", 0) > check["limit"]:
            print(f"\nOver its limit of {check['limit']:g}{check['unit']}: {check['name']}")


def show_table(table):
    if not table.rows:
        return
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{table.title}")
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
