"""Race sparsekit against every installed peer, in one process, checking every result."""

import argparse
import logging
import re
import sys
from pathlib import Path

from . import families, machine


def parse_options(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-k", type=re.compile, default="", metavar="REGEX", help="only names that match")
    add(
        "--family",
        action="append",
        choices=[*families.TITLES, "scaling"],
        help="only this family; may be repeated",
    )
    add("--full", action="store_true", help="the wider sweep, up to 30M items")
    add("--sweep", type=int, metavar="N", help="N cases drawn by --seed, in place of the usual")
    add("--scale", type=float, nargs="+", default=[1], help="multiples of the whole jobs' size")
    add("--peer", action="append", metavar="LIBRARY", help="only this peer; may be repeated")
    add("--no-peaks", action="store_true", help="skip the whole jobs' peak memory")
    add("--list", action="store_true", help="print the selected names and stop")
    add("--threads", type=int, default=machine.usable_cpus(), help="for all libraries")
    add("--seed", type=int, default=0, help="of the generated inputs")
    add("--json", type=Path, metavar="PATH", help="save results, hardware and versions")
    add("--ours-only", action="store_true", help="time sparsekit alone, importing no peer")
    add("--against", type=Path, metavar="PATH", help="take peers' times from an earlier --json")
    add(
        "--shortlist",
        type=Path,
        metavar="PATH",
        help="leave out the peers that were outclassed on the same case in an earlier --json",
    )
    add("-v", "--verbose", action="store_true", help="show the traceback of each failure")
    options = parser.parse_args(argv)
    if options.against and not options.ours_only:
        parser.error("--against goes with --ours-only")
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    if min(options.scale) <= 0:
        parser.error("--scale must be positive")
    return options


def main(argv):
    options = parse_options(argv)
    machine.limit_threads(options.threads)
    if options.verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger(__package__).setLevel(logging.INFO)
    sys.stdout.reconfigure(line_buffering=True)
    from . import suite  # imports NumPy, which must come after the thread limit

    return suite.run(options)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
