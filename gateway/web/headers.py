"""The headers that tell a client what became of its request."""

from collections.abc import Iterable
from urllib.parse import quote

from gateway.accounts import clock
from gateway.accounts.entries import Admission
from gateway.accounts.quota import RateExceeded
from gateway.errors import GatewayError
from gateway.relay.visit import Visit

Headers = list[tuple[str, str]]

_MOST_LEFT_OUT = 20


def of_success(visit: Visit) -> Headers:
    headers = _ids(visit) + (_rates(visit.grant) if visit.grant else [])
    if visit.answered_by:
        model, backend = visit.answered_by
        headers += [("X-Gateway-Model", _token(model, 256)), ("X-Gateway-Backend", backend)]
    if visit.left_out:
        headers.append(("X-Gateway-Left-Out", _listed(visit.left_out)))
    if visit.masked:
        headers.append(("X-Gateway-Masked", ", ".join(f"{kind}={n}" for kind, n in visit.masked.items())))
    return headers


def of_failure(visit: Visit, error: GatewayError) -> Headers:
    headers = [*_ids(visit), *error.headers.items(), ("x-should-retry", "true" if error.retry else "false")]
    return headers + _rates(error.rates) if isinstance(error, RateExceeded) else headers


def _ids(visit: Visit) -> Headers:
    return [("request-id", visit.id), ("X-Neocloud-Generation-Id", visit.id)]


def _rates(grant: Admission) -> Headers:
    headers = []
    for kind, rate in (("requests", grant.requests), ("tokens", grant.tokens)):
        if rate:
            headers += [
                (f"anthropic-ratelimit-{kind}-limit", str(rate.limit)),
                (f"anthropic-ratelimit-{kind}-remaining", str(rate.remaining)),
                (f"anthropic-ratelimit-{kind}-reset", clock.iso(rate.full_at + 999)),
            ]
    return headers


def _listed(names: Iterable[str]) -> str:
    """Bounded, since proxies refuse long headers."""
    tokens = sorted(_token(name, 64) for name in names)
    more = [f"and {len(tokens) - _MOST_LEFT_OUT} more"] if len(tokens) > _MOST_LEFT_OUT else []
    return ", ".join(tokens[:_MOST_LEFT_OUT] + more)


def _token(text: str, longest: int) -> str:
    return quote(text[:longest], safe="/:@")[:longest]
