"""Time as the tables hold it, and the generation ids that sort by it."""

import functools
import os
import time
from datetime import UTC, datetime

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def now() -> int:
    return time.time_ns() // 1_000_000


def month_of(moment: int) -> str:
    year, month, *_ = time.gmtime(moment // 1000)
    return f"{year}-{month:02d}"


def iso(moment: int) -> str:
    return _iso_second(moment // 1000)


@functools.lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def parse_moment(text: str) -> int:
    """An ISO date or time, in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{text!r} is not a date like 2027-03-31 or 2027-03-31T12:00Z") from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def first_id_at(moment: int) -> str:
    return f"{max(moment, 0):012x}"


def new_generation_id(moment: int) -> str:
    return first_id_at(moment) + os.urandom(8).hex()
