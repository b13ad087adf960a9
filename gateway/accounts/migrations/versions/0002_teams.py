"""Names apart from ids, limits by key, users and sessions, and the logs of changes, refusals and outages.

The usage table only gains columns, so no record is rewritten.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from gateway.accounts.names import search_form

revision = "0002"
down_revision = "0001"

_OLD_SUMS = (
    *("requests", "answered", "input_tokens", "cached_tokens", "output_tokens", "cost"),
    *("first_token_ms", "duration_ms"),
)
_NEW_SUMS = ("cache_write_tokens", "searches", "unpriced")


def _text(name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), **options)


def _number(name: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), **options)


def _zero(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text("0"))


def _add(table: str, *columns: sa.Column[Any]) -> None:
    for column in columns:
        op.add_column(table, column)


def upgrade() -> None:
    _organisations()
    _keys_and_holds()
    _usage()
    _logs()


def _organisations() -> None:
    # Other tables refer to the old name, so it becomes the id. The new name takes over the unique column.
    op.execute("ALTER TABLE gateway_organisations RENAME COLUMN name TO id")
    op.execute("ALTER TABLE gateway_organisations RENAME COLUMN folded_name TO name")
    _add(
        "gateway_organisations",
        _text("search_name", nullable=False, server_default=""),
        _number("last_token_limit"),
        _zero("token_limit_lowered_at"),
    )
    connection = op.get_bind()
    ids = connection.scalars(sa.text("SELECT id FROM gateway_organisations")).all()
    if rows := [{"id": id, "search_name": search_form(id)} for id in ids]:
        update = "UPDATE gateway_organisations SET name = id, search_name = :search_name WHERE id = :id"
        connection.execute(sa.text(update), rows)
    op.create_index("gateway_organisations_by_search_name", "gateway_organisations", ["search_name"])


def _keys_and_holds() -> None:
    _add(
        "gateway_keys",
        *map(_number, ("concurrency", "requests_per_minute", "tokens_per_minute", "last_token_limit")),
        *map(_zero, ("in_flight", "drained_at", "token_limit_lowered_at")),
        *(_zero(name, sa.Double) for name in ("requests_used", "tokens_used", "counts_used")),
    )
    op.execute(
        "UPDATE gateway_keys SET in_flight = "
        "(SELECT count(*) FROM gateway_holds WHERE key_id = gateway_keys.id) "
        "WHERE id IN (SELECT key_id FROM gateway_holds)"
    )
    op.create_index("gateway_keys_by_organisation", "gateway_keys", ["organisation"])
    _add("gateway_holds", _zero("admitted_at"), _text("user"), _text("session"))


def _usage() -> None:
    _add(
        "gateway_usage",
        *map(_text, ("user", "session", "requested_model", "helper_models", "error", "attempts")),
        *map(_zero, ("cache_write_tokens", "searches")),
        sa.Column("priced", sa.Boolean()),
    )
    named = sa.text("session IS NOT NULL")
    op.create_index(
        "gateway_usage_by_session",
        "gateway_usage",
        ["session", "id"],
        sqlite_where=named,
        postgresql_where=named,
    )
    _add("gateway_hourly", *map(_zero, _NEW_SUMS))
    op.create_index("gateway_hourly_by_organisation", "gateway_hourly", ["organisation", "hour"])
    op.create_table(
        "gateway_session_hourly",
        _number("hour", primary_key=True),
        *(_text(name, primary_key=True) for name in ("organisation", "key_id", "model", "user", "session")),
        *map(_zero, _OLD_SUMS + _NEW_SUMS),
        sqlite_with_rowid=False,
    )
    copied = ", ".join(("hour", "organisation", "key_id", "model", *_OLD_SUMS))
    op.execute(
        f'INSERT INTO gateway_session_hourly ({copied}, "user", session) '
        f"SELECT {copied}, '', '' FROM gateway_hourly"
    )
    op.create_index(
        "gateway_session_hourly_by_organisation", "gateway_session_hourly", ["organisation", "hour"]
    )
    op.create_index("gateway_session_hourly_by_session", "gateway_session_hourly", ["session"])


def _logs() -> None:
    op.create_table(
        "gateway_changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("organisation", sa.Text(), sa.ForeignKey("gateway_organisations.id"), nullable=False),
        _number("created_at", nullable=False),
        *(_text(name, nullable=False) for name in ("interface", "action", "details")),
        _text("key_id"),
        _text("idempotency_hash"),
    )
    op.create_index("gateway_changes_by_organisation", "gateway_changes", ["organisation", "id"])
    op.create_index(
        "gateway_changes_once", "gateway_changes", ["organisation", "idempotency_hash"], unique=True
    )
    op.create_table(
        "gateway_refusals",
        _number("hour", primary_key=True),
        _text("organisation", primary_key=True),
        _text("reason", primary_key=True),
        _number("count", nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "gateway_backend_places",
        _text("id", primary_key=True),
        *(_text(name, nullable=False) for name in ("worker", "backend", "organisation")),
        *(_number(name, nullable=False) for name in ("round", "queued_at")),
        sa.Column("granted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "gateway_descriptions",
        _text("id", primary_key=True),
        _text("sealed", nullable=False),
        _number("expires_at", nullable=False),
        sa.Index("gateway_descriptions_by_expiry", "expires_at"),
    )
    op.create_table(
        "gateway_outages",
        _text("backend", primary_key=True),
        _number("started_at", primary_key=True),
        _number("last_failed_at", nullable=False),
        _number("ended_at"),
        _number("failures", nullable=False),
        _text("last_error", nullable=False),
    )
