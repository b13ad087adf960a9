"""Prometheus metrics. They come from the database, so any worker answers for the whole deployment."""

import hmac
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from flask import Response, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from gateway.accounts import Accounts
from gateway.accounts.counters import FIRST_TOKEN_BUCKETS, Labels
from gateway.accounts.reports import worst_state
from gateway.concurrency import compute
from gateway.errors import Unauthenticated
from gateway.web.views import app_state, bearer_token, public

_COUNTERS = {
    "requests": ("Requests that reached a back end.", ["organisation", "model", "backend", "outcome"]),
    "tokens": ("Tokens. Those of kind input leave out the cached ones.", ["organisation", "model", "kind"]),
    "cost": ("What was charged, in the currency of the prices.", ["organisation", "model"]),
    "refusals": ("Requests that failed without reaching a back end.", ["organisation", "reason", "status"]),
}
_BACKEND_STATES = ("up", "failing", "unreachable", "disabled", "unknown")


@public
def metrics() -> Response:
    settings = app_state().settings
    if not hmac.compare_digest(bearer_token(request.environ).encode(), str(settings.metrics_token).encode()):
        raise Unauthenticated(
            "Send the metrics token as Authorization: Bearer.", headers={"WWW-Authenticate": "Bearer"}
        )
    registry = CollectorRegistry()
    registry.register(_Snapshot(app_state().accounts, settings.backends))
    text = compute(lambda: generate_latest(registry))  # long, with many organisations
    return Response(text, headers={"Cache-Control": "no-store"}, content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Snapshot(Collector):
    def __init__(self, accounts: Accounts, backends: Collection[str]) -> None:
        _ = accounts.meter  # in a host app, nothing else may have started the health checks yet
        self._backends = backends
        self._totals = accounts.counters.totals()
        self._organisations = accounts.reports.organisations()
        self._health = accounts.reports.backend_health()

    def collect(self) -> Iterator[Metric]:
        for name, (about, labels) in _COUNTERS.items():
            yield _family(CounterMetricFamily, name, about, labels, self._totals.get(name, {}))
        yield self._first_token()
        yield _family(
            GaugeMetricFamily,
            "requests_in_flight",
            "Requests that are running.",
            ["organisation"],
            {(view["id"],): view["in_flight"] for view in self._organisations},
        )
        yield _family(
            GaugeMetricFamily,
            "backend_up",
            "1 if a worker sees the back end up, and none sees it failing or unreachable.",
            ["backend"],
            {(name,): worst_state(self._health[name]) == "up" for name in self._backends},
        )
        yield _family(
            GaugeMetricFamily,
            "backend_workers",
            "How many workers see the back end in each state.",
            ["backend", "state"],
            {(b, state): self._health[b][state] for b in self._backends for state in _BACKEND_STATES},
        )

    def _first_token(self) -> Metric:
        family = HistogramMetricFamily(
            "gateway_first_token_seconds", "Time to first token.", labels=["model"]
        )
        counts = self._totals.get("first_token_bucket", {})
        for (model,), seconds in sorted(self._totals.get("first_token_sum", {}).items()):
            buckets, so_far = [], 0.0
            for bound in FIRST_TOKEN_BUCKETS:
                so_far += counts.get((model, str(bound)), 0)
                buckets.append(("+Inf" if bound == math.inf else str(bound), so_far))
            family.add_metric([model], buckets, seconds)
        return family


def _family(kind: Any, name: str, about: str, labels: Sequence[str], values: Mapping[Labels, float]) -> Any:
    family = kind(f"gateway_{name}", about, labels=labels)
    for label_values, value in sorted(values.items()):
        family.add_metric(label_values, value)
    return family
