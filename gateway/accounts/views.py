"""Rows as plain data for the API, the CLI and the console: ISO times, and money as decimal text."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from gateway import jsontext
from gateway.accounts import clock
from gateway.accounts.entries import Record, record_row
from gateway.accounts.quota import Quota, Totals, spent_this_month
from gateway.config import Limits
from gateway.money import format_amount

View = dict[str, Any]

LIMITS = ("concurrency", "requests_per_minute", "tokens_per_minute", "monthly_budget")
# The first seventeen are in the order that programs which read our CSV by position rely on.
RECORD_FIELDS = (
    *("generation_id", "started_at", "organisation", "key_id", "model", "backend", "dialect", "outcome"),
    *("status", "input_tokens", "cached_tokens", "output_tokens", "cost", "estimated", "first_token_ms"),
    *("duration_ms", "masked", "key_name", "user", "session", "requested_model", "cache_write_tokens"),
    *("searches", "helper_models", "priced", "error", "attempts"),
)


def _json_or(empty: Callable[[], Any]) -> Callable[[str | None], Any]:
    return lambda text: jsontext.ANY.decode(text) if text else empty()


RECORD_JSON_FIELDS = {"masked": _json_or(dict), "helper_models": _json_or(list), "attempts": _json_or(list)}
_FORMATS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("amount", "balance", "cost", "monthly_budget"), format_amount),
    **dict.fromkeys(("created_at", "expires_at", "revoked_at", "started_at"), clock.iso),
    "models": jsontext.ANY.decode,
}


def plain_fields(columns: Mapping[str, Any]) -> View:
    return {
        name: _FORMATS[name](value) if name in _FORMATS and value is not None else value
        for name, value in columns.items()
    }


def _pick(row: Any, *names: str) -> View:
    return plain_fields(dict(zip(names, map(functools.partial(getattr, row), names), strict=True)))


def own_limits_view(row: Any) -> View:
    return _pick(row, *LIMITS)


def organisation_view(totals: Totals, defaults: Limits) -> View:
    now = clock.now()
    limits = Quota(totals, defaults, now).organisation
    return {
        "name": totals.name,
        "id": totals.id,
        "state": "suspended" if totals.suspended else "active",
        "concurrency": limits.concurrency,
        "requests_per_minute": limits.request_limit,
        "tokens_per_minute": limits.token_limit,
        **_pick(totals, "in_flight", "balance"),
        "reserved": format_amount(totals.reserved),
        **_pick(totals, "monthly_budget"),
        "month_spent": format_amount(spent_this_month(totals, now)),
    }


def key_view(key: Any) -> View:
    """`key` is its row, with `organisation_name` added."""
    now = clock.now()
    expired = key.expires_at is not None and key.expires_at <= now
    return {
        "id": key.id,
        "organisation": key.organisation_name,
        "name": key.name,
        "ends_with": key.hint,
        "state": "revoked" if key.revoked_at else "expired" if expired else "active",
        **_pick(key, "created_at", "expires_at", "models", *LIMITS, "in_flight"),
        "month_spent": format_amount(spent_this_month(key, now)),
    }


def ledger_view(entry: Any) -> View:
    return {
        "id": entry.id,
        "time": clock.iso(entry.created_at),
        "amount": format_amount(entry.amount),
        "generation_id": entry.generation_id or None,
        "note": entry.note,
    }


def change_view(change: Any) -> View:
    return {
        "id": change.id,
        "time": clock.iso(change.created_at),
        "interface": change.interface,
        "action": change.action,
        "organisation": change.organisation_name,
        "key_id": change.key_id,
        "details": jsontext.ANY.decode(change.details),
    }


def record_view(record: Record, organisation_name: str | None = None, key_name: str | None = None) -> View:
    """As it will be read back from the database."""
    row = plain_fields(record_row(record))
    row |= {field: load(row[field]) for field, load in RECORD_JSON_FIELDS.items()}
    row |= {"generation_id": record.id, "key_name": key_name}
    row["organisation"] = organisation_name or record.organisation
    return {field: row[field] for field in RECORD_FIELDS}
