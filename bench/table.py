"""Markdown tables of figures."""

import math
from collections.abc import Iterable, Sequence

Row = Sequence[str | float]


def figure(value: float) -> str:
    """Counts in full. Measurements to three digits, which is more than they repeat to."""
    if isinstance(value, int) or not value:
        return f"{value:,.0f}"
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 2)
    return f"{value:,.{decimals}f}"


def table(header: Sequence[str], rows: Iterable[Row], labels: int = 1) -> str:
    """The first `labels` columns name the row; the others are aligned as numbers."""
    rule = ["---" if column < labels else "--:" for column in range(len(header))]
    cells = ([cell if isinstance(cell, str) else figure(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *cells))
