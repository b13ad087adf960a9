"""Money is whole billionths of the operator's currency, so that one token's price is exact."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

UNIT = 10**9
LARGEST = 10**9 * UNIT  # a ninth of what a 64-bit column holds
_PRICED_PER = 10**6


def parse_amount(value: str | int | float | Decimal) -> int:
    try:
        amount = Decimal(str(value).strip()) * UNIT
        if abs(amount) > LARGEST:
            raise ValueError(f"{value} is more than the largest amount, {format_amount(LARGEST)}")
    except (InvalidOperation, OverflowError, ArithmeticError):
        raise ValueError(f"{value!r} is not an amount; write it like 1250.50, with no symbol") from None
    if amount != amount.to_integral_value():
        raise ValueError(f"{value} has more than nine decimal places")
    return int(amount)


def format_amount(amount: int) -> str:
    whole, fraction = divmod(abs(amount), UNIT)
    return f"{'-' if amount < 0 else ''}{whole}.{f'{fraction:09d}'.rstrip('0'):0<2}"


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
