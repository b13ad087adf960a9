"""Money is whole billionths of the operator's currency, so that one token's price is exact."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Protocol

UNIT = 10**9
LARGEST = 10**9 * UNIT  # a ninth of what a 64-bit column holds
_PRICED_PER = 10**6
_SEARCHES_PRICED_PER = 1000


def parse_amount(value: str | int | float | Decimal) -> int:
    text = str(value).strip()
    if re.search(r",|\d['’\s]\d|\.\d{3}\.", text):
        separator = "a comma" if "," in text else "a separator of thousands"
        raise ValueError(f"{text!r} has {separator}; write 1000 for a thousand, and 10.50 for ten and a half")
    try:
        amount = Decimal(text) * UNIT
        if abs(amount) > LARGEST:
            raise ValueError(f"{value} is more than the largest amount, {format_amount(LARGEST)}")
    except (InvalidOperation, OverflowError, ArithmeticError):
        raise ValueError(f"{value!r} is not an amount; write it like 1250.50, with no symbol") from None
    if amount != amount.to_integral_value():
        raise ValueError(f"{value} has more than nine decimal places")
    return int(amount)


def check_unambiguous(typed: str) -> None:
    """For what a person types into a form: in much of the world, 1.000 is a thousand."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", typed):
        whole, decimal = typed.replace(".", ""), f"{typed}0"
        raise ValueError(
            f"The point in {typed} could be a separator of thousands; write {whole} or {decimal}"
        )


def format_amount(amount: int) -> str:
    return "-" * (amount < 0) + format_amounts([abs(amount)])[0]


def format_amounts(amounts: Iterable[int]) -> list[str]:
    """With two decimal places or as many more as are needed. None of them may be negative."""
    padded = map(str.zfill, map(str, amounts), itertools.repeat(10))
    return [f"{digits[:-9]}.{digits[-9:-7]}{digits[-7:].rstrip('0')}" for digits in padded]


class Billable(Protocol):
    """The counts of `conversation.usage.Usage`, which this layer cannot import."""

    @property
    def input_tokens(self) -> int: ...
    @property
    def cached_tokens(self) -> int: ...
    @property
    def cache_write_tokens(self) -> int: ...
    @property
    def cache_write_1h_tokens(self) -> int: ...
    @property
    def output_tokens(self) -> int: ...
    @property
    def searches(self) -> int: ...


@dataclass(frozen=True, slots=True)
class Price:
    """What a million tokens of each kind cost, and a thousand of the provider's own searches."""

    input: int
    cached_input: int
    output: int
    cache_write: int | None = None  # without one, a write costs what input does
    cache_write_1h: int | None = None  # without one, what any write does
    search: int | None = None
    long_context: "LongContext | None" = None

    def cost(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> int:
        total = input_tokens * self.input + cached_tokens * self.cached_input + output_tokens * self.output
        return -(-total // _PRICED_PER)

    def cost_of(self, usage: Billable) -> int:
        """What the provider bills for one answer."""
        tier = self._tier(usage.input_tokens + usage.cached_tokens + usage.cache_write_tokens)
        write, write_1h = tier._writes()
        total = (
            usage.input_tokens * tier.input
            + usage.cached_tokens * tier.cached_input
            + (usage.cache_write_tokens - usage.cache_write_1h_tokens) * write
            + usage.cache_write_1h_tokens * write_1h
            + usage.output_tokens * tier.output
            + usage.searches * (self.search or 0) * (_PRICED_PER // _SEARCHES_PRICED_PER)
        )
        return -(-total // _PRICED_PER)

    def output_for(self, amount: int) -> int:
        """How many output tokens an amount buys, given that they are not free."""
        return amount * _PRICED_PER // self.output

    def _tier(self, prompt_tokens: int) -> "Price":
        long = self.long_context
        return long.price if long and prompt_tokens > long.above else self

    def _writes(self) -> tuple[int, int]:
        write = self.input if self.cache_write is None else self.cache_write
        return write, write if self.cache_write_1h is None else self.cache_write_1h


@dataclass(frozen=True, slots=True)
class LongContext:
    """The price of a whole request whose prompt, cached or not, has more tokens than `above`."""

    above: int
    price: Price


def search_fee(price: int) -> int:
    return -(-price // _SEARCHES_PRICED_PER)


def dearest(prices: Iterable[Price | None], prompt_tokens: int) -> Price | None:
    """The price to reserve at, for a prompt of about this size that any of these may be charged for."""
    # The size is an estimate, so a prompt that comes near a tier may turn out to be in it.
    tiers = [tier for price in prices if price for tier in (price, price._tier(prompt_tokens * 5 // 4))]
    if not tiers:
        return None
    prompt = max(max(tier.input, tier.cached_input, *tier._writes()) for tier in tiers)
    return Price(prompt, prompt, max(tier.output for tier in tiers))
