"""The cost of each workload, here and in the peers that are installed."""

import random
from collections.abc import Iterator, Sequence

from bench.backend import Backend
from bench.cost import Cost, measure
from bench.gateways import OURS, OURS_PLAIN, contenders, running
from bench.table import figure, table
from bench.workloads import WORKLOADS

Costs = dict[str, dict[str, Cost]]  # by workload, then by gateway


async def compare(backend: Backend, names: Sequence[str], seed: int, seconds: float) -> Costs:
    workloads = {name: WORKLOADS[name](random.Random(seed)) for name in names}
    costs: Costs = {name: {} for name in names}
    for contender, start in contenders().items():
        async with running(backend, start) as gateway:
            for name, workload in workloads.items():
                costs[name][contender] = await measure(gateway, backend, workload, seconds)
    return costs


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
