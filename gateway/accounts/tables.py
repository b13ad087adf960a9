"""The tables. Times are milliseconds since the epoch; money is as in gateway.money."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "0002"
VERSION_TABLE = "gateway_version"

metadata = MetaData()

_HAS_SESSION = text("session IS NOT NULL")


def _text(name: str, nullable: bool = False, **options: Any) -> Column[str]:
    return Column(name, Text, nullable=nullable, **options)


def _number(name: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, BigInteger, nullable=nullable, **options)


def _owner() -> Column[str]:
    return Column("organisation", Text, ForeignKey("gateway_organisations.id"), nullable=False)


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _limits_and_totals() -> list[Column[Any]]:
    limits = "concurrency", "requests_per_minute", "tokens_per_minute", "monthly_budget", "last_token_limit"
    totals = "month_spent", "reserved", "in_flight", "drained_at", "token_limit_lowered_at"
    buckets = "requests_used", "tokens_used", "counts_used"
    return [
        *(_number(name, nullable=True) for name in limits),
        _text("month", default=""),
        *(_number(name, default=0) for name in totals),
        *(Column(name, Double, nullable=False, default=0) for name in buckets),
    ]


def _tokens_and_cost() -> list[Column[int]]:
    names = "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "searches", "cost"
    return [_number(name) for name in names]


def _hourly_sums(name: str, groups: tuple[str, ...], *indexes: Index) -> Table:
    return Table(
        name,
        metadata,
        _number("hour", primary_key=True),
        *(_text(group, primary_key=True) for group in ("organisation", "key_id", "model", *groups)),
        _number("requests"),
        _number("answered"),
        _number("unpriced"),
        *_tokens_and_cost(),
        _number("first_token_ms"),  # of the answered requests, as is the next
        _number("duration_ms"),
        Index(f"{name}_by_organisation", "organisation", "hour"),
        *indexes,
        sqlite_with_rowid=False,
    )


# The row holds running totals, so that admission never adds up records. Its lock guards them, and
# those of the organisation's keys. Other tables hold the id, so a rename changes this row alone.
organisations = Table(
    "gateway_organisations",
    metadata,
    _text("id", primary_key=True),
    _text("name", unique=True),
    _text("search_name"),
    _number("created_at"),
    Column("suspended", Boolean, nullable=False, default=False),
    _number("balance", nullable=True),  # NULL: not prepaid
    *_limits_and_totals(),
    Index("gateway_organisations_by_search_name", "search_name"),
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
    *_limits_and_totals(),
    Index("gateway_keys_by_organisation", "organisation"),
)

changes = Table(
    "gateway_changes",
    metadata,
    _serial(),
    _owner(),
    _number("created_at"),
    _text("interface"),
    _text("action"),
    _text("key_id", nullable=True),
    _text("details"),  # a JSON object
    _text("idempotency_hash", nullable=True),
    Index("gateway_changes_by_organisation", "organisation", "id"),
    Index("gateway_changes_once", "organisation", "idempotency_hash", unique=True),
)

ledger = Table(
    "gateway_ledger",
    metadata,
    _serial(),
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
    _number("admitted_at"),
    _text("user", nullable=True),
    _text("session", nullable=True),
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
    *(_text(name, nullable=True) for name in ("user", "session", "requested_model", "error")),
    _text("helper_models", nullable=True),  # a JSON list, as is the next
    _text("attempts", nullable=True),
    Column("priced", Boolean),  # NULL in records from format 0001
    Index("gateway_usage_by_organisation", "organisation", "id"),
    Index(
        "gateway_usage_by_session", "session", "id", sqlite_where=_HAS_SESSION, postgresql_where=_HAS_SESSION
    ),
    sqlite_with_rowid=False,
)

# Sums of the records, kept in the same transaction, for reports that stay quick.
# The second is split further, with "" for no user or session, and so can be much longer.
hourly = _hourly_sums("gateway_hourly", ())
hourly_by_session = _hourly_sums(
    "gateway_session_hourly", ("user", "session"), Index("gateway_session_hourly_by_session", "session")
)

refusals = Table(
    "gateway_refusals",
    metadata,
    _number("hour", primary_key=True),
    _text("organisation", primary_key=True),  # "" for callers who were not known
    _text("reason", primary_key=True),
    _number("count"),
    sqlite_with_rowid=False,
)

outages = Table(
    "gateway_outages",
    metadata,
    _text("backend", primary_key=True),
    _number("started_at", primary_key=True),
    _number("last_failed_at"),
    _number("ended_at", nullable=True),
    _number("failures"),
    _text("last_error"),
)

# One row for each request that holds or waits for a place at a back end that has a cap.
backend_places = Table(
    "gateway_backend_places",
    metadata,
    _text("id", primary_key=True),
    _text("worker"),
    _text("backend"),
    _text("organisation"),
    _number("round"),
    _number("queued_at"),
    Column("granted", Boolean, nullable=False),
)

# What vision models said of images. Each is encrypted with a key that only the image itself gives.
descriptions = Table(
    "gateway_descriptions",
    metadata,
    _text("id", primary_key=True),
    _text("sealed"),
    _number("expires_at"),
    Index("gateway_descriptions_by_expiry", "expires_at"),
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
