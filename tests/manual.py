"""Read the manual's recipes, so that tests run what users read."""

import re
from pathlib import Path

MIGRATION = Path(__file__).parents[1] / "docs" / "migration"


def recipes(page):
    """Return (theirs, ours) for each row of a migration page whose first two cells are code."""
    rows = re.findall(
        r"\* - ``([^`]*)``\n +- ``([^`]*)``\n", (MIGRATION / f"{page}.rst").read_text()
    )
    assert rows
    return rows
