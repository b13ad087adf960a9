"""Turns timelines into SVG paths. A chart is one unit wide for each step, and 100 high."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gateway.accounts import clock
from gateway.accounts.reports import Sums
from gateway.money import UNIT
from gateway.web.console import figures

_BAR_GAP = 0.12  # on each side


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    colour: str  # a CSS class
    steps: Sequence[Sums]


@dataclass(frozen=True, slots=True)
class Measure:
    title: str
    value: Callable[[Sums], float | None]
    text: Callable[[float], str]
    adds_up: bool  # so it is drawn as stacked bars; means and shares are lines
    is_money: bool = False

    def show(self, sums: Sums) -> str:
        value = self.value(sums)
        if self.is_money:
            return figures.cost(value, sums.requests, sums.unpriced)
        return figures.NOTHING if value is None else self.text(value)


@dataclass(frozen=True, slots=True)
class Chart:
    measure: Measure
    paths: list[tuple[str, str]]  # CSS classes and outline
    scale: list[str]  # from the top down
    hints: list[str]  # the figures behind each step


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _prompt_tokens(sums: Sums) -> int:
    return sums.input_tokens + sums.cached_tokens + sums.cache_write_tokens


MEASURES = (
    Measure("Requests", lambda s: s.requests, figures.count, True),
    Measure("Tokens", lambda s: _prompt_tokens(s) + s.output_tokens, figures.short, True),
    Measure("Cost", lambda s: s.cost / UNIT, figures.money, True, is_money=True),
    Measure("Cache hits", lambda s: _ratio(s.cached_tokens, _prompt_tokens(s)), figures.percent, False),
    Measure("Mean first token", lambda s: _ratio(s.first_token_ms, s.answered), figures.duration, False),
    Measure("Mean duration", lambda s: _ratio(s.duration_ms, s.answered), figures.duration, False),
)


def total(sums: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*sums, strict=True)))


def draw(measure: Measure, series: Sequence[Series], starts: range) -> Chart:
    values = [[measure.value(sums) for sums in one.steps] for one in series]
    columns = [[value or 0 for value in column] for column in zip(*values, strict=True)]
    highest = max(map(sum if measure.adds_up else max, columns), default=0)
    top = _round_top(highest)
    colours = [one.colour for one in series]
    if measure.adds_up:
        paths = list(zip(colours, _bars(values, top), strict=True))
    else:
        paths = [path for at, row in enumerate(values) for path in _line(colours[at], row, top)]
    label = figures.short if measure.adds_up else measure.text
    return Chart(
        measure,
        paths,
        [label(top), label(top / 2), "0"] if highest else ["", "", "0"],
        [_hint(measure, series, at, _date(start, starts.step)) for at, start in enumerate(starts)],
    )


def time_axis(starts: range) -> list[tuple[float, str]]:
    """About four labels, each with its place in percent of the width."""
    every = len(starts) // 4 if starts.step >= clock.DAY else 6 if starts.step == clock.HOUR else 8
    format = "%H:%M" if starts.step == clock.HOUR else "%d %b"
    return [
        (round((at + 0.5) / len(starts) * 100, 1), time.strftime(format, time.gmtime(start // 1000)))
        for at, start in enumerate(starts)
        if start // starts.step % every == 0 and at < 0.95 * len(starts) - 1
    ]


def _round_top(highest: float) -> float:
    """A round number that has a round half."""
    power = 10.0 ** math.floor(math.log10(highest or 1))
    return next(top for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if (top := factor * power) >= highest)


def _bars(values: Sequence[Sequence[float | None]], top: float) -> list[str]:
    floors: dict[int, float] = {}
    outlines, width = [], 1 - 2 * _BAR_GAP
    for row in values:
        bars = []
        for at, value in enumerate(row):
            if value:
                floor, height = floors.get(at, 100), value / top * 100
                bars.append(f"M{at + _BAR_GAP:g} {floor:.2f}v-{height:.2f}h{width:g}v{height:.2f}z")
                floors[at] = floor - height
        outlines.append("".join(bars))
    return outlines


def _line(colour: str, row: Sequence[float | None], top: float) -> list[tuple[str, str]]:
    """It breaks where there is no value; a value on its own is a dot."""
    points = {at: f"{at + 0.5} {100 - y / top * 100:.2f}" for at, y in enumerate(row) if y is not None}
    line = "".join(f"{'L' if at - 1 in points else 'M'}{point}" for at, point in points.items())
    dots = "".join(f"M{point}h0" for at, point in points.items() if not points.keys() & {at - 1, at + 1})
    return [(colour, line), (f"{colour} dots", dots)]


def _hint(measure: Measure, series: Sequence[Series], at: int, date: str) -> str:
    lines = [f"{one.name}: {measure.show(one.steps[at])}" for one in series if one.steps[at].requests]
    return "\n".join([date, *lines])


def _date(start: int, step: int) -> str:
    return figures.moment(clock.iso(start))[: 10 if step >= clock.DAY else 16]
