"""Transactions on SQLite or PostgreSQL that never hold the event loop."""

import contextlib
import enum
import functools
import math
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Insert, Table, create_engine, event, exc, inspect, text

from gateway.accounts.tables import REVISION, VERSION_TABLE
from gateway.accounts.turns import FairSemaphore
from gateway.accounts.watchdog import TimeLimit, Watchdog
from gateway.concurrency import off_loop
from gateway.errors import SettingsError, Unavailable

T = TypeVar("T")

TIMEOUT = 5  # seconds to wait for a lock or a connection
# The settings are local to the transaction, because a pooler lends the session to others afterwards.
# The second keeps a frozen worker from holding an organisation's row for ever.
BEGIN_POSTGRES = (
    f"BEGIN; SET LOCAL lock_timeout = '{TIMEOUT}s'; SET LOCAL idle_in_transaction_session_timeout = '15s'"
)
_LONGEST_POLL = 0.01
_MIGRATION_LOCK = 0x6761746577617921
_MIGRATION_TIMEOUT = 600  # seconds to wait for another process's migration of a SQLite file
# InternalError is how a PostgreSQL that has turned read-only refuses.
_OUTAGE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError, OSError)
_SQLITE_OPTIONS: dict[str, Any] = {
    "paramstyle": "named",
    "connect_args": {"timeout": TIMEOUT, "isolation_level": None},
}
_POSTGRES_OPTIONS: dict[str, Any] = {
    "connect_args": {"connect_timeout": TIMEOUT, "application_name": "messages-gateway", "autocommit": True}
}

_time_limit: ContextVar[TimeLimit] = ContextVar("time_limit")


class Lane(enum.Enum):
    """Each kind of work has its own connections, so that none can use up another's."""

    METER = "heartbeats and counters", 1, 2 * TIMEOUT
    LOOKUP = "keys and readiness", 1, TIMEOUT
    GENERAL = "reports and administration", 2, 30

    def __init__(self, purpose: str, connections: int, seconds: int) -> None:
        self.connections, self.seconds = connections, seconds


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
        size = sum(lane.connections for lane in Lane)
        try:
            # The lanes bound the connections. The overflow is for the meter's, until it leaves the pool.
            self._engine = create_engine(url, pool_size=size, max_overflow=1, **options)
        except (exc.ArgumentError, ValueError):
            raise SettingsError(
                "DATABASE_URL: Not a URL; percent-encode any @, / or : in the password."
            ) from None
        if self.is_sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)
        else:
            event.listen(self._engine, "do_connect", _connect_to_postgres)
            event.listen(self._engine, "checkout", _watch_connection)
        self.dialect = self._engine.dialect
        self._migrated = False
        self._start_in_this_process()

    def read(
        self, work: Callable[[Connection], T], *, lane: Lane = Lane.GENERAL, party: Hashable = None
    ) -> T:
        """Within a lane, parties take turns. A party is usually an organisation; None is the operator."""
        return self._run(work, lane, party)

    def write(
        self,
        work: Callable[[Connection], T],
        *,
        sync: bool = True,
        lane: Lane = Lane.GENERAL,
        party: Hashable = None,
    ) -> T:
        """One transaction. Without `sync`, a SQLite commit outlives a crash but not a power cut."""
        return self._run(functools.partial(self._transact, work, sync), lane, party)

    def upgrade(self) -> None:
        """Make or migrate the tables. Any number of processes may do so at once."""
        self.read(lambda connection: None, lane=Lane.METER)

    def ping(self) -> bool:
        query = text(f"SELECT 1 FROM {VERSION_TABLE}")
        return self.read(lambda connection: bool(connection.scalar(query)), lane=Lane.LOOKUP, party="ping")

    def own_connection(self) -> Any:
        """A DB-API connection that is the caller's to close."""
        self.upgrade()
        try:
            with self.time_limit(TIMEOUT):
                pooled = self._engine.raw_connection()
        except (*_OUTAGE, self.dialect.loaded_dbapi.Error) as error:
            raise DatabaseUnavailable.of(error) from None
        pooled.detach()
        return pooled.dbapi_connection

    @contextlib.contextmanager
    def time_limit(self, seconds: float, connection: Any = None) -> Iterator[None]:
        """Raise TimeoutError if PostgreSQL is too slow, on this connection or on one taken from the pool."""
        if self.is_sqlite:
            yield
            return
        with self._watchdog.limit(seconds, connection) as limit:
            token = _time_limit.set(limit)
            try:
                yield
            except Exception:
                if limit.expired:
                    raise TimeoutError from None
                raise
            finally:
                _time_limit.reset(token)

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

    def _start_in_this_process(self) -> None:
        self._pid = os.getpid()
        self._lanes = {lane: FairSemaphore(lane.connections) for lane in Lane}
        self._watchdog = Watchdog()

    def _run(self, work: Callable[[Connection], T], lane: Lane, party: Hashable) -> T:
        if self._pid != os.getpid():  # a host that loads its app before forking
            self._start_in_this_process()
            self._engine.dispose(close=False)
        try:
            with self._lanes[lane].turn(party, lane.seconds):
                if not self._migrated:
                    self._migrate()
                try:
                    return self._connected(work, lane.seconds)
                except exc.DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
                    return self._connected(work, lane.seconds)  # the pool's connection predates a restart
        except _OUTAGE as error:
            raise DatabaseUnavailable.of(error) from None

    def _connected(self, work: Callable[[Connection], T], seconds: float) -> T:
        with self.time_limit(seconds), self._engine.connect() as connection:
            return off_loop(lambda: work(connection)) if self.is_sqlite else work(connection)

    def _transact(self, work: Callable[[Connection], T], sync: bool, connection: Connection) -> T:
        if self.is_sqlite and connection.info.get("sync") != sync:
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            connection.info["sync"] = sync
        connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else BEGIN_POSTGRES)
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
            if self._connected(_revision, TIMEOUT) != REVISION:
                self._connected(self._run_migrations, math.inf)
        except _OUTAGE:
            raise
        except exc.DatabaseError as error:
            raise SettingsError(f"DATABASE_URL: {_first_line(error)}") from None
        self._migrated = True

    def _run_migrations(self, connection: Connection) -> None:
        if self.is_sqlite:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_MIGRATION_TIMEOUT * 1000}")
        self._transact(self._run_alembic, True, connection)
        if self.is_sqlite:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {TIMEOUT * 1000}")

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


def lock_task(connection: Connection, task: str) -> None:
    """Keep other transactions from the same task until this one ends. SQLite has only one writer anyway."""
    if connection.dialect.name != "sqlite":
        number = zlib.crc32(f"messages-gateway {task}".encode())
        connection.execute(text(f"SELECT pg_advisory_xact_lock({number})"))


def execute_when_free(sqlite: sqlite3.Connection | sqlite3.Cursor, statement: str) -> None:
    """Wait for another process's lock by polling, for where SQLite does not wait or must not."""
    waited, pause = 0.0, 0.0005  # not by the clock, which also runs while the worker is busy
    while True:
        try:
            sqlite.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited > TIMEOUT:
                raise
        time.sleep(pause)
        waited, pause = waited + pause, min(2 * pause, _LONGEST_POLL)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    off_loop(lambda: execute_when_free(connection, "PRAGMA journal_mode = WAL"))


def _connect_to_postgres(dialect: Any, _: object, arguments: Any, options: Any) -> Any:
    limit = _time_limit.get()
    began = limit.elapsed
    while True:
        try:
            limit.connection = connection = dialect.loaded_dbapi.connect(*arguments, **options)
            break
        except dialect.loaded_dbapi.errors.ConnectionTimeout:
            # psycopg goes by the clock. If the watchdog saw much less time pass, the worker was busy.
            if limit.elapsed - began > TIMEOUT / 2:
                raise
    # A pooler such as PgBouncer announces a made-up process id. Behind one, the next transaction may run in
    # another session, which lacks our prepared statements.
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None
    return connection


def _watch_connection(connection: Any, *_: object) -> None:
    _time_limit.get().connection = connection
