"""The headers that tell a client what became of its request."""

import heapq
from collections.abc import Collection
from urllib.parse import quote

from gateway.accounts import clock
from gateway.accounts.entries import Admission
from gateway.accounts.quota import RateExceeded
from gateway.errors import GatewayError
from gateway.relay.generation import Summary
from gateway.relay.request_info import RequestInfo

Headers = list[tuple[str, str]]

_MOST_LEFT_OUT = 20


def of_success(info: RequestInfo, summary: Summary) -> Headers:
    headers = _ids(info) + (_rates(summary.admission) if summary.admission else [])
    if target := summary.answered_by:
        headers += [
            ("X-Gateway-Model", _token(target.model.id, 256)),
            ("X-Gateway-Backend", target.backend.name),
        ]
    if summary.helper_models:
        headers.append(
            ("X-Gateway-Helper-Models", ", ".join(_token(id, 256) for id in summary.helper_models))
        )
    if summary.left_out:
        headers.append(("X-Gateway-Left-Out", _listed(summary.left_out)))
    if summary.masked:
        headers.append(("X-Gateway-Masked", ", ".join(f"{kind}={n}" for kind, n in summary.masked.items())))
    return headers


def of_failure(info: RequestInfo, error: GatewayError) -> Headers:
    headers = [*_ids(info), *error.headers.items(), ("x-should-retry", "true" if error.retry else "false")]
    return headers + _rates(error.rates) if isinstance(error, RateExceeded) else headers


def _ids(info: RequestInfo) -> Headers:
    return [("request-id", info.id), ("X-Neocloud-Generation-Id", info.id)]


def _rates(admission: Admission) -> Headers:
    headers = []
    for kind, rate in (("requests", admission.requests), ("tokens", admission.tokens)):
        if rate:
            headers += [
                (f"anthropic-ratelimit-{kind}-limit", str(rate.limit)),
                (f"anthropic-ratelimit-{kind}-remaining", str(rate.remaining)),
                (f"anthropic-ratelimit-{kind}-reset", clock.iso(rate.full_at + 999)),
            ]
    return headers


def _listed(names: Collection[str]) -> str:
    """Bounded, since proxies refuse long headers."""
    tokens = [_token(name, 64) for name in heapq.nsmallest(_MOST_LEFT_OUT, names)]
    more = [f"and {len(names) - _MOST_LEFT_OUT} more"] if len(names) > _MOST_LEFT_OUT else []
    return ", ".join(tokens + more)


def _token(text: str, longest: int) -> str:
    return quote(text[:longest], safe="/:@")[:longest]
