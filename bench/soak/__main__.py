"""Run mixed traffic on loopback with seeded faults, then with a hostile tenant. See docs/performance.md."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.soak.checks import LONG_RUN, findings, memory_by_quarter
from bench.soak.evidence import Evidence
from bench.soak.neighbours import Neighbours, run_neighbours
from bench.soak.run import soak

_EXAMPLES = 5  # shown for each check that fails


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="of each part (default: 300)")
    parser.add_argument("--seed", type=int, default=1, help="of the requests and faults (default: 1)")
    parser.add_argument("--database", metavar="URL", help="an empty one (default: a new SQLite file)")
    parser.add_argument("--only", choices=["faults", "hostile"], help="run one of the two parts")
    options = parser.parse_args()
    if options.seconds < 10:
        parser.error("--seconds must be at least 10, for every kind of fault to happen")
    return options


def describe(evidence: Evidence) -> None:
    sightings = evidence.sightings
    tallies = {
        "Back-end faults": evidence.faults,
        "Clients that left": Counter(each.leaving for each in sightings if each.leaving),
        "Statuses": Counter(each.reply.status or "none" for each in sightings if not each.leaving),
        "Records": Counter(record["outcome"] for each in evidence.accounts for record in each.records),
    }
    print(f"{len(sightings):,} requests, {sum(each.reply.whole for each in sightings):,} whole answers")
    for name, tally in tallies.items():
        print(f"{name}: {', '.join(f'{kind} {count:,}' for kind, count in tally.most_common())}")
    memory = ", ".join(f"{quarter:.0f}" for quarter in memory_by_quarter(evidence))
    print(f"Memory in each quarter: {memory} MiB (judged in runs of {LONG_RUN} s or more)\n")


def describe_neighbours(seen: Neighbours) -> None:
    print(f"A hostile tenant tried: {', '.join(f'{kind} {n:,}' for kind, n in seen.attempts.items())}")
    print(f"The slowest of its neighbour's {len(seen.replies):,} answers took {seen.slowest:.2f} s")
    print(f"Peak memory, with one worker: {seen.peak_mib:.0f} MiB\n")


def main() -> None:
    options = parse_options()
    folder = Path(tempfile.mkdtemp(prefix="gateway-soak-"))
    found = {}
    if options.only != "hostile":
        evidence = asyncio.run(soak(folder, options.seconds, options.seed, options.database))
        describe(evidence)
        found |= findings(evidence)
    if options.only != "faults":
        (folder / "hostile").mkdir()
        seen = asyncio.run(run_neighbours(folder / "hostile", options.seconds, options.seed))
        describe_neighbours(seen)
        found |= seen.findings()
    for check, problems in found.items():
        print(f"FAILED  {check}: {len(problems)} found" if problems else f"ok      {check}")
        for problem in problems[:_EXAMPLES]:
            print(f"          {problem}")
    if any(found.values()):
        sys.exit(f"The server's log and settings are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
