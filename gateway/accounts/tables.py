"""The tables. Times are milliseconds since the epoch; money is as in gateway.money."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

REVISION = "0001"
VERSION_TABLE = "gateway_version"

metadata = MetaData()


def _text(name: str, nullable: bool = False, **options: Any) -> Column[str]:
    return Column(name, Text, nullable=nullable, **options)


def _number(name: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, BigInteger, nullable=nullable, **options)


def _owner() -> Column[str]:
    return Column("organisation", Text, ForeignKey("gateway_organisations.name"), nullable=False)


def _budget() -> list[Column[Any]]:
    return [
        _number("monthly_budget", nullable=True),
        _text("month", default=""),
        _number("month_spent", default=0),
        _number("reserved", default=0),
    ]


def _tokens_and_cost() -> list[Column[int]]:
    return [_number(name) for name in ("input_tokens", "cached_tokens", "output_tokens", "cost")]


# The row holds running totals, so that admission never adds up records. Its lock guards them, and
# those of the organisation's keys.
organisations = Table(
    "gateway_organisations",
    metadata,
    _text("name", primary_key=True),
    _text("folded_name", unique=True),
    _number("created_at"),
    Column("suspended", Boolean, nullable=False, default=False),
    _number("concurrency", nullable=True),
    _number("requests_per_minute", nullable=True),
    _number("tokens_per_minute", nullable=True),
    _number("balance", nullable=True),  # NULL: not prepaid
    *_budget(),
    _number("in_flight", default=0),
    Column("requests_used", Double, nullable=False, default=0),
    Column("tokens_used", Double, nullable=False, default=0),
    Column("counts_used", Double, nullable=False, default=0),
    _number("drained_at", default=0),
)

keys = Table(
    "gateway_keys",
    metadata,
    _text("id", primary_key=True),
    _owner(),
    _text("hash", unique=True),
    _text("name"),
    _text("hint"),
    _number("created_at"),
    _number("expires_at", nullable=True),
    _number("revoked_at", nullable=True),
    _text("models", nullable=True),  # a JSON list of patterns
    *_budget(),
)

ledger = Table(
    "gateway_ledger",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _owner(),
    _number("created_at"),
    _number("amount"),
    _text("generation_id", nullable=True),
    _text("note", nullable=True),
    Index("gateway_ledger_by_organisation", "organisation", "id"),
    Index("gateway_ledger_by_generation", "organisation", "generation_id"),
)

# One row for each request in flight: what it has taken, and enough to write a record if its worker dies.
holds = Table(
    "gateway_holds",
    metadata,
    _text("id", primary_key=True),
    _text("worker"),
    _text("organisation"),
    _text("key_id"),
    _text("model"),
    _text("backend"),
    _text("dialect"),
    _number("started_at"),
    _number("reserved"),
    _number("tokens"),
    sqlite_with_rowid=False,
)

usage = Table(
    "gateway_usage",
    metadata,
    _text("id", primary_key=True),  # sorts by time
    _number("started_at"),
    _text("organisation"),
    _text("key_id"),
    _text("model"),
    _text("backend"),
    _text("dialect"),
    _text("outcome"),
    Column("status", Integer),
    *_tokens_and_cost(),
    Column("estimated", Boolean, nullable=False),
    _number("first_token_ms", nullable=True),
    _number("duration_ms", nullable=True),
    _text("masked", nullable=True),  # a JSON object of counts
    Index("gateway_usage_by_organisation", "organisation", "id"),
    sqlite_with_rowid=False,
)

# Sums of the records, kept in the same transaction, for reports that stay quick.
hourly = Table(
    "gateway_hourly",
    metadata,
    _number("hour", primary_key=True),
    _text("organisation", primary_key=True),
    _text("key_id", primary_key=True),
    _text("model", primary_key=True),
    _number("requests"),
    _number("answered"),
    *_tokens_and_cost(),
    _number("first_token_ms"),  # of the answered requests, as is the next
    _number("duration_ms"),
    sqlite_with_rowid=False,
)

workers = Table(
    "gateway_workers",
    metadata,
    _text("id", primary_key=True),
    _number("seen_at"),
    _text("backends"),  # a JSON object: each back end's state as this worker sees it
)

counters = Table(
    "gateway_counters",
    metadata,
    _text("name", primary_key=True),
    _text("labels", primary_key=True),  # a JSON list
    Column("value", Double, nullable=False),
)

tallies = Table(
    "gateway_tallies", metadata, _text("name", primary_key=True), _number("count"), _number("expires_at")
)

secrets = Table("gateway_secrets", metadata, _text("name", primary_key=True), _text("value"))
