"""Draws CPU per request as an SVG: a panel for each workload, a bar for each gateway."""

from collections.abc import Iterator

from bench.cost import Cost
from bench.gateways import OURS, OURS_PLAIN
from bench.peers import Costs
from bench.table import figure

_TITLE = "CPU time per request (shorter is better; each panel has its own scale)"
_PANEL_WIDTH, _NAME_WIDTH, _LONGEST_BAR, _ROW_HEIGHT, _TOP = 410, 130, 190, 24, 44
# There is no background, so each colour is a mid-tone that stands out from both white and black.
_INK, _OUR_BAR, _PEER_BAR = "#747d88", "#2f81f7", "#9aa4af"


def draw(costs: Costs) -> str:
    costs = {name: {g: c for g, c in each.items() if g != OURS_PLAIN} for name, each in costs.items()}
    panel_height = _ROW_HEIGHT * (2 + max(map(len, costs.values())))
    width, height = 2 * _PANEL_WIDTH, _TOP + panel_height * ((len(costs) + 1) // 2) - _ROW_HEIGHT // 2
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" role="img"'
        f' font-family="system-ui, sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{_TITLE}</title>",
        f'<text y="18" font-size="16" font-weight="600">{_TITLE}</text>',
    ]
    for number, (workload, by_gateway) in enumerate(costs.items()):
        row, column = divmod(number, 2)
        lines.append(f'<g transform="translate({column * _PANEL_WIDTH} {_TOP + row * panel_height})">')
        lines += [*_panel(workload, by_gateway), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(workload: str, costs: dict[str, Cost]) -> Iterator[str]:
    yield f'<text y="12" font-size="14" font-weight="600">{workload}</text>'
    longest = max(cost.cpu_ms for cost in costs.values())
    for row, (gateway, cost) in enumerate(costs.items(), 1):
        y, length = row * _ROW_HEIGHT, max(_LONGEST_BAR * cost.cpu_ms / longest, 1)
        ink, bar = (_OUR_BAR, _OUR_BAR) if gateway == OURS else (_INK, _PEER_BAR)
        label = f'y="{y + 12}" fill="{ink}"'
        yield f"<text {label}>{gateway}</text>"
        yield f'<rect x="{_NAME_WIDTH}" y="{y}" width="{length:.1f}" height="15" rx="2" fill="{bar}"/>'
        yield f'<text x="{_NAME_WIDTH + length + 6:.1f}" {label}>{figure(cost.cpu_ms)} ms</text>'
