"""The cost of each workload, here and in the peers that are installed."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from statistics import median

from bench.backend import Backend
from bench.cost import Cost, measure
from bench.gateways import OURS, OURS_PLAIN, contenders, running
from bench.table import figure, table
from bench.workloads import WORKLOADS

Costs = dict[str, dict[str, Cost]]  # by workload, then by gateway

_ROUNDS = 5


async def compare(backend: Backend, names: Sequence[str], seed: int, seconds: float) -> Costs:
    """The gateways take turns, so that a machine whose speed varies slows them all alike."""
    costs: Costs = {}
    async with contextlib.AsyncExitStack() as stack:
        gateways = {
            contender: await stack.enter_async_context(running(backend, start))
            for contender, start in contenders().items()
        }
        for name in names:
            workloads = {contender: WORKLOADS[name](random.Random(seed)) for contender in gateways}
            rounds: dict[str, list[Cost]] = {contender: [] for contender in gateways}
            for contender in [*gateways] * _ROUNDS:
                cost = await measure(gateways[contender], backend, workloads[contender], seconds / 3)
                rounds[contender].append(cost)
            costs[name] = {contender: _median(taken) for contender, taken in rounds.items()}
    return costs


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(median(cost.cpu_ms for cost in costs), median(cost.alone_ms for cost in costs))


def tables(costs: Costs) -> Iterator[str]:
    gateways = list(next(iter(costs.values())))
    cpu = {gateway: [each[gateway].cpu_ms for each in costs.values()] for gateway in gateways}
    ratios = [
        [f"{peer} ÷ {OURS}", *(f"{figure(a / b)}×" for a, b in zip(cpu[peer], cpu[OURS], strict=True))]
        for peer in gateways
        if peer not in (OURS, OURS_PLAIN)
    ]
    yield table(["CPU per request, ms", *costs], [*([name, *row] for name, row in cpu.items()), *ratios])
    alone = ([gateway, *(each[gateway].alone_ms for each in costs.values())] for gateway in gateways)
    yield table(["One request alone, median ms", *costs], alone)
