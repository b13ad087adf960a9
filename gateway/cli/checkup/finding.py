"""The result of one check."""

import functools
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    status: Literal["ok", "warning", "failed"]
    check: str
    detail: str
    fix: str | None = None


ok = functools.partial(Finding, "ok")
warning = functools.partial(Finding, "warning")
failed = functools.partial(Finding, "failed")
