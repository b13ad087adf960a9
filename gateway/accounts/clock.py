"""Time as the tables hold it, and the generation ids that sort by it."""

import functools
import os
import time
from collections.abc import Iterable
from datetime import UTC, datetime

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_WITHIN_HOUR = [f"{minute:02d}:{second:02d}Z" for minute in range(60) for second in range(60)]


def now() -> int:
    return time.time_ns() // 1_000_000


def month_of(moment: int) -> str:
    year, month, *_ = time.gmtime(moment // 1000)
    return f"{year}-{month:02d}"


def iso(moment: int) -> str:
    return iso_each([moment])[0]


def iso_each(moments: Iterable[int]) -> list[str]:
    """From ready-made parts, because an export formats a million of them."""
    return [f"{_iso_hour(moment // HOUR)}{_WITHIN_HOUR[moment % HOUR // 1000]}" for moment in moments]


@functools.lru_cache(maxsize=64)
def _iso_hour(hour: int) -> str:
    return time.strftime("%Y-%m-%dT%H:", time.gmtime(hour * 3600))


def parse_moment(text: str) -> int:
    """An ISO date or time, in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date like 2027-03-31 or 2027-03-31T12:00Z") from None
    return int(moment.timestamp() * 1000)


def first_id_at(moment: int) -> str:
    return f"{max(moment, 0):012x}"


def new_generation_id(moment: int) -> str:
    return first_id_at(moment) + os.urandom(8).hex()


def moment_of(generation_id: str) -> int:
    return int(generation_id[:12], 16)
