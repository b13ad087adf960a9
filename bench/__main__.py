"""Measure the gateway on loopback, beside the peers that are installed. See docs/performance.md."""

import argparse
import asyncio
import gc
import os
import random
import resource
from collections.abc import AsyncIterator

from bench import chart, features, load, operating, page, peers
from bench.backend import Backend
from bench.gateways import DRIVER_CORE
from bench.workloads import WORKLOADS

SECTIONS = {
    "peers": list(WORKLOADS),
    "load": list(load.PARTS),
    "features": list(features.PARTS),
    "operating": ["cli_and_console"],
}


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {section}: {' '.join(parts)}" for section, parts in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog=f"sections and their parts:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="sections or parts to run (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="of the made-up text (default: 1)")
    parser.add_argument("--seconds", type=float, default=4, help="to measure a workload for (default: 4)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md and its chart")
    options = parser.parse_args()
    options.names = set(options.names or SECTIONS)
    if unknown := options.names.difference(SECTIONS, *SECTIONS.values()):
        parser.error(f"there is no section or part named {min(unknown)}; --help lists them")
    if options.write and options.names.difference(SECTIONS):
        parser.error("--write takes whole sections")
    if options.seconds < 0.2:
        parser.error("--seconds must be at least 0.2: the kernel counts CPU time in steps of 10 ms")
    return options


async def measure(section: str, parts: list[str], options: argparse.Namespace) -> AsyncIterator[str]:
    seed, seconds = options.seed, options.seconds
    async with Backend() as backend:
        if section == "peers":
            costs = await peers.compare(backend, parts, seed, seconds)
            if options.write:
                page.CHART.write_text(chart.draw(costs))
            for table in peers.tables(costs):
                yield table
        elif section == "load":
            for part in parts:
                yield await load.PARTS[part](backend, random.Random(seed), seconds)
        elif section == "features":
            yield await features.costs(backend, parts, seed, seconds / 2)
        else:
            yield await operating.waits(backend, random.Random(seed))


async def main(options: argparse.Namespace) -> None:
    conditions = page.conditions(options.seed, options.seconds)
    print(conditions, end="\n\n", flush=True)
    for section, parts in SECTIONS.items():
        if chosen := [part for part in parts if options.names & {section, part}]:
            tables = []
            async for table in measure(section, chosen, options):
                print(table, end="\n\n", flush=True)
                tables.append(table)
            if options.write:
                page.rewrite({"conditions": conditions, section: "\n\n".join(tables)})


if __name__ == "__main__":
    os.sched_setaffinity(0, {DRIVER_CORE})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # two for each stream
    gc.freeze()  # a full collection in the driver would look like a pause in the gateway
    asyncio.run(main(parse_options()))
