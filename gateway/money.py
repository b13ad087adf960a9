"""Money is whole billionths of the operator's currency, so that one token's price is exact."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

UNIT = 10**9
LARGEST = 10**9 * UNIT  # a ninth of what a 64-bit column holds
_PRICED_PER = 10**6


def parse_amount(value: str | int | float | Decimal) -> int:
    text = str(value).strip()
    if re.search(r"\d[,'’\s]\d", text):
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
    padded = (str(amount).zfill(10) for amount in amounts)
    return [f"{digits[:-9]}.{digits[-9:].rstrip('0').ljust(2, '0')}" for digits in padded]


@dataclass(frozen=True, slots=True)
class Price:
    """What a million tokens of each kind cost."""

    input: int
    cached_input: int
    output: int

    def cost(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> int:
        total = input_tokens * self.input + cached_tokens * self.cached_input + output_tokens * self.output
        return -(-total // _PRICED_PER)

    def output_for(self, amount: int) -> int:
        """How many output tokens an amount buys, given that they are not free."""
        return amount * _PRICED_PER // self.output
