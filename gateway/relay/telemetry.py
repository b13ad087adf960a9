"""One log line for each request, and the counters behind the metrics. Neither holds a prompt or an answer."""

import bisect
import logging
from collections.abc import Callable, Sequence
from typing import Any

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.callers import Caller
from gateway.accounts.counters import Counters, Increment
from gateway.accounts.entries import Record
from gateway.accounts.outages import OutageLog
from gateway.errors import GatewayError
from gateway.money import UNIT, format_amount
from gateway.relay.request_info import RequestInfo
from gateway.relay.turn import BackendFailure

FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, float("inf"))  # seconds

log = logging.getLogger("gateway.requests")


class Telemetry:
    def __init__(
        self, counters: Counters, outages: OutageLog, on_record: Callable[[Record, Caller], None]
    ) -> None:
        self._counters, self._outages, self._on_record = counters, outages, on_record

    def report(
        self,
        info: RequestInfo,
        caller: Caller | None,
        error: GatewayError | None = None,
        record: Record | None = None,
        failures: Sequence[BackendFailure] = (),
    ) -> None:
        for failure in failures:
            if failure.is_outage:
                self._outages.failed(failure.backend, failure.error)
        if record:
            _count(self._counters, record)
            if not error:
                self._outages.succeeded(record.backend)
            elif _gave_up_waiting(record):
                self._outages.failed(record.backend, "No answer for over a minute, until the client left.")
        elif error:
            self._counters.count_refusal(caller.organisation if caller else None, error)
        if log.isEnabledFor(logging.INFO):
            line = _line(info, caller, error, record)
            if failures:
                line["backend_failures"] = [f"{failure.backend}: {failure.error}" for failure in failures]
            # `log.info` would search the stack for its caller.
            log.handle(
                log.makeRecord(log.name, logging.INFO, "", 0, jsontext.encode(line).decode(), (), None)
            )
        if record and caller:
            self._on_record(record, caller)


def _gave_up_waiting(record: Record) -> bool:
    """Most clients leave a hung back end long before the gateway's own timeout would."""
    was_silent = record.first_token_ms is None and (record.duration_ms or 0) > clock.MINUTE
    return record.outcome == "client_left" and was_silent


def _count(counters: Counters, record: Record) -> None:
    who = record.organisation, record.model
    increments: list[Increment] = [
        (("requests", (*who, record.backend, record.outcome)), 1),
        (("tokens", (*who, "input")), record.input_tokens),
        (("tokens", (*who, "cached")), record.cached_tokens),
        (("tokens", (*who, "cache_write")), record.cache_write_tokens),
        (("tokens", (*who, "output")), record.output_tokens),
        (("cost", who), record.cost / UNIT),
    ]
    if record.first_token_ms is not None:
        seconds = record.first_token_ms / 1000
        bucket = FIRST_TOKEN_BUCKETS[bisect.bisect_left(FIRST_TOKEN_BUCKETS, seconds)]
        increments += [
            (("first_token_bucket", (record.model, str(bucket))), 1),
            (("first_token_sum", (record.model,)), seconds),
        ]
    counters.add(increments)


def _line(
    info: RequestInfo, caller: Caller | None, error: GatewayError | None, record: Record | None
) -> dict[str, Any]:
    line: dict[str, Any] = {
        "time": clock.iso(info.started_at),
        "generation_id": info.id,
        "path": info.path[:200],
        "status": error.status if error else 200,
        "duration_ms": info.ms_until(),
    }
    if caller:
        line |= {"organisation": caller.organisation, "key_id": caller.key_id}
    if record:
        line |= {
            "model": record.model,
            "backend": record.backend,
            "outcome": record.outcome,
            "input_tokens": record.input_tokens,
            "cached_tokens": record.cached_tokens,
            "output_tokens": record.output_tokens,
            "cost": format_amount(record.cost),
            "first_token_ms": record.first_token_ms,
        }
    if error:
        line["error"] = error.type  # a back end's message may quote the prompt
    return line
