"""One log line for each request, and the counters behind the metrics. Neither holds a prompt or an answer."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.callers import Caller
from gateway.accounts.counters import Counters
from gateway.accounts.entries import Record
from gateway.accounts.outages import OutageLog
from gateway.errors import GatewayError
from gateway.money import format_amount
from gateway.relay.request_info import RequestInfo
from gateway.relay.turn import BackendFailure

log = logging.getLogger("gateway.requests")


class Telemetry:
    def __init__(
        self, counters: Counters, outages: OutageLog, on_record: Callable[[Record, Caller], None]
    ) -> None:
        self._counters, self._outages, self._on_record = counters, outages, on_record
        self.write_line: Callable[[str], None] = log.info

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
            self._counters.count_request(record)
            if not error:
                self._outages.succeeded(record.backend)
            elif _gave_up_waiting(record):
                self._outages.failed(record.backend, "No answer for over a minute, until the client left.")
        elif error:
            self._counters.count_refusal(caller.organisation if caller else None, error)
        line = _line(info, caller, error, record)
        if failures:
            line["backend_failures"] = [f"{failure.backend}: {failure.error}" for failure in failures]
        self.write_line(jsontext.encode(line).decode())
        if record and caller:
            self._on_record(record, caller)


def _gave_up_waiting(record: Record) -> bool:
    """Most clients leave a hung back end long before the gateway's own timeout would."""
    was_silent = record.first_token_ms is None and (record.duration_ms or 0) > clock.MINUTE
    return record.outcome == "client_left" and was_silent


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
