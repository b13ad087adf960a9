"""Numbers, money, times and codes as people read them."""

from collections.abc import Callable
from decimal import Decimal

NOTHING, NO_PRICE = "–", "no price"
_REASONS = {
    "authentication": "Key missing or not known (401)",
    "billing": "Out of credit or budget (402)",
    "concurrency": "Too many requests in flight (429)",
    "rate": "Over a limit per minute (429)",
    "rate_limit": "The gateway or a back end was too busy (429)",
    "funds_reserved": "Funds reserved by running requests (429)",
    "suspended": "Organisation suspended (403)",
    "key_revoked": "Key revoked (403)",
    "key_expired": "Key expired (403)",
    "unpriced_model": "Model has no price (403)",
    "permission": "Model not allowed for the key (403)",
    "invalid_request": "Request not valid (400)",
    "not_found": "No such model or path (404)",
    "request_too_large": "Request too large (413)",
    "api": "No back end reached, or the gateway failed (5xx)",
}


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


def cost(amount: str | float | None, requests: int, unpriced: int) -> str:
    """Of some requests, of which `unpriced` went to a model without a price. Those were not free."""
    if not unpriced:
        return money(amount)
    return NO_PRICE if unpriced == requests else f"{money(amount)} + {count(unpriced)} unpriced"


def spent(amount: str, has_prices: bool, budget: str | None = None) -> str:
    if budget is not None:
        return f"{money(amount)} of {money(budget)}"
    return money(amount) if has_prices or Decimal(amount) else NO_PRICE


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{round(share * 100, 1 if share < 0.1 else 0):g}%"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return NOTHING
    return f"{milliseconds:.3g} ms" if milliseconds < 999.5 else f"{short(milliseconds / 1000)} s"


def moment(iso: str) -> str:
    return iso.replace("T", " ").removesuffix("Z")


def field_text(value: object) -> str:
    return "" if value is None else ", ".join(value) if isinstance(value, list) else str(value)


def reason(name: str) -> str:
    return _REASONS.get(name) or name.replace("_", " ").capitalize()


FILTERS: dict[str, Callable[..., str]] = {
    "number": count,
    "short": short,
    "money": money,
    "cost": cost,
    "spent": spent,
    "field_text": field_text,
    "reason": reason,
    "percent": percent,
    "duration": duration,
    "moment": moment,
}
