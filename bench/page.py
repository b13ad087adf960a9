"""Puts figures, and the conditions that they were taken in, into docs/performance.md."""

import platform
import re
import sqlite3
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import psutil

from bench.gateways import OURS, installed_peers
from tests.support.server import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"


def conditions(seed: int, seconds: float) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    versions += [f"{package} {version(package)}" for package in (OURS, "gunicorn", "gevent")]
    versions += [f"{peer.name} {peer.version}" for peer in installed_peers()]
    return (
        f"- Hardware: {model[1] if model else platform.machine()}, {psutil.cpu_count()} logical CPUs, "
        f"{memory:.0f} GiB; {platform.system()} {platform.release().partition('-')[0]}.\n"
        f"- Versions: {', '.join(versions)}.\n"
        f"- Options: `--seed {seed} --seconds {seconds:g}`."
    )


def rewrite(sections: Mapping[str, str]) -> None:
    """Replace what stands between each section's markers."""
    page = PAGE.read_text()
    for name, content in sections.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        page = f"{page[: page.index(opening)]}{opening}\n\n{content}\n\n{page[page.index(closing) :]}"
    PAGE.write_text(page)
