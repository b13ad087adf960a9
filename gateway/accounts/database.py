"""Transactions on SQLite or PostgreSQL that never hold the event loop."""

import functools
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Insert, Table, create_engine, event, exc, inspect, text

from gateway.accounts.tables import REVISION, VERSION_TABLE
from gateway.concurrency import off_loop, time_limit
from gateway.errors import SettingsError, Unavailable

T = TypeVar("T")

PATIENCE = 5  # seconds to wait for a lock or a connection
_STATEMENT_LIMIT = 30
_LONGEST_POLL = 0.01
_MIGRATION_LOCK = 0x6761746577617921
# InternalError is how a PostgreSQL that has turned read-only refuses.
_OUTAGE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError, OSError)
_SQLITE_OPTIONS: dict[str, Any] = {
    "paramstyle": "named",
    "connect_args": {"timeout": PATIENCE, "isolation_level": None},
}
_POSTGRES_OPTIONS: dict[str, Any] = {
    "connect_args": {"connect_timeout": PATIENCE, "application_name": "messages-gateway"}
}


class DatabaseUnavailable(Unavailable):
    def __init__(self, reason: str) -> None:
        super().__init__(
            "The gateway cannot reach its database, and serves nothing unmetered. Try again shortly.",
            headers={"retry-after": "2"},
        )
        self.reason = reason  # for the operator only

    @classmethod
    def of(cls, error: BaseException) -> "DatabaseUnavailable":
        return cls(_first_line(error))


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        options = _SQLITE_OPTIONS if self.is_sqlite else _POSTGRES_OPTIONS
        try:
            self._engine = create_engine(url, pool_size=4, max_overflow=0, pool_timeout=PATIENCE, **options)
        except (exc.ArgumentError, ValueError):
            raise SettingsError(
                "DATABASE_URL: Not a URL; percent-encode any @, / or : in the password."
            ) from None
        event.listen(self._engine, "connect", _prepare_sqlite if self.is_sqlite else _prepare_postgres)
        self.dialect = self._engine.dialect
        self._migrated = False
        self._pid = os.getpid()

    def read(self, work: Callable[[Connection], T], seconds: float = _STATEMENT_LIMIT) -> T:
        return self._run(work, seconds)

    def write(self, work: Callable[[Connection], T], *, sync: bool = True) -> T:
        """One transaction. Without `sync`, a SQLite commit outlives a crash but not a power cut."""
        return self._run(functools.partial(self._transact, work, sync), _STATEMENT_LIMIT)

    def upgrade(self) -> None:
        """Make or migrate the tables. Any number of processes may do so at once."""
        self._run(lambda connection: None, _STATEMENT_LIMIT)

    def ping(self) -> None:
        self.read(
            lambda connection: connection.execute(text(f"SELECT 1 FROM {VERSION_TABLE}")).all(), PATIENCE
        )

    def own_connection(self) -> Any:
        """A DB-API connection that is the caller's to close."""
        self.upgrade()
        try:
            with time_limit(PATIENCE):
                pooled = self._engine.raw_connection()
        except (*_OUTAGE, self.dialect.loaded_dbapi.Error) as error:
            raise DatabaseUnavailable.of(error) from None
        pooled.detach()
        return pooled.dbapi_connection

    def close(self) -> None:
        self._engine.dispose()

    def upsert(self, table: Table, *, adding: bool) -> Insert:
        """An insert that, where the row exists, adds to its columns or replaces them."""
        insert: Any
        if self.is_sqlite:
            from sqlalchemy.dialects.sqlite import insert
        else:
            from sqlalchemy.dialects.postgresql import insert
        statement = insert(table)
        changes = {
            column.name: column + statement.excluded[column.name]
            if adding
            else statement.excluded[column.name]
            for column in table.columns
            if not column.primary_key
        }
        upsert: Insert = statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        return upsert

    def _run(self, work: Callable[[Connection], T], seconds: float) -> T:
        if self._pid != os.getpid():  # a host that loads its app before forking
            self._pid = os.getpid()
            self._engine.dispose(close=False)
        try:
            if not self._migrated:
                self._migrate()
            try:
                return self._connected(work, seconds)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                return self._connected(work, seconds)  # the pool's connection predates a restart
        except _OUTAGE as error:
            raise DatabaseUnavailable.of(error) from None

    def _connected(self, work: Callable[[Connection], T], seconds: float | None) -> T:
        if self.is_sqlite:
            with self._engine.connect() as connection:
                return off_loop(lambda: work(connection))
        with time_limit(seconds), self._engine.connect() as connection:
            return work(connection)

    def _transact(self, work: Callable[[Connection], T], sync: bool, connection: Connection) -> T:
        if self.is_sqlite:
            if connection.info.get("sync") != sync:
                connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                connection.info["sync"] = sync
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        result = work(connection)
        try:
            connection.commit()
        except _OUTAGE as error:  # it may have committed, so it must not be run again
            raise DatabaseUnavailable.of(error) from None
        return result

    def _migrate(self) -> None:
        if self.is_sqlite:
            path = Path(str(self._engine.url.database))
            if not path.exists():  # opening and closing a file in use would drop SQLite's locks on it
                path.touch(mode=0o600)
        try:
            if self._connected(_revision, PATIENCE) != REVISION:
                self._connected(functools.partial(self._transact, self._run_alembic, True), None)
        except _OUTAGE:
            raise
        except exc.DatabaseError as error:
            raise SettingsError(f"DATABASE_URL: {_first_line(error)}") from None
        self._migrated = True

    def _run_alembic(self, connection: Connection) -> None:
        # Imported late: most starts need no migration, and Alembic is large.
        from alembic import command, config, util

        if not self.is_sqlite:
            connection.execute(text("SET LOCAL lock_timeout = 0"))
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "gateway.accounts:migrations")
        try:
            command.upgrade(settings, "head")
        except util.CommandError:
            raise SettingsError(
                f"DATABASE_URL: the database has format {_revision(connection)}, from a newer release; "
                f"this one knows formats up to {REVISION}. Upgrade the gateway."
            ) from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()


def _first_line(error: BaseException) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0] or "no answer in time"


def execute_when_free(sqlite: sqlite3.Connection | sqlite3.Cursor, statement: str) -> None:
    """Wait for another process's lock by polling, for where SQLite does not wait or must not."""
    deadline, pause = time.monotonic() + PATIENCE, 0.0005
    while True:
        try:
            sqlite.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    off_loop(lambda: execute_when_free(connection, "PRAGMA journal_mode = WAL"))


def _prepare_postgres(connection: Any, _: object) -> None:
    # A frozen worker must not keep an organisation's row from all the others.
    connection.execute(f"SET lock_timeout = '{PATIENCE}s'; SET idle_in_transaction_session_timeout = '15s'")
    connection.commit()
