"""Numbers, money and times as people read them."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

NOTHING = "–"


def count(number: float | None) -> str:
    return NOTHING if number is None else f"{number:,.0f}"


def short(number: float) -> str:
    """Three digits at most, as in 12.3k."""
    number = float(f"{number:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return f"{Decimal(f'{number:g}'):f}"


def money(amount: str | float | None) -> str:
    """Two decimal places, or two digits of an amount that those would hide."""
    if amount is None:
        return NOTHING
    exact = Decimal(amount)
    return f"{Decimal(f'{exact:.2g}'):f}" if 0 < abs(exact) < Decimal("0.095") else f"{exact:,.2f}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{round(share * 100, 1 if share < 0.1 else 0):g}%"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return NOTHING
    return f"{milliseconds:.3g} ms" if milliseconds < 999.5 else f"{short(milliseconds / 1000)} s"


def moment(iso: str) -> str:
    return iso.replace("T", " ").removesuffix("Z")


FILTERS: dict[str, Callable[[Any], str]] = {
    "number": count,
    "short": short,
    "money": money,
    "percent": percent,
    "duration": duration,
    "moment": moment,
}
