"""The meter's own connection. Every request passes here twice, so its statements are compiled once."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, any_, bindparam, column, func, select

from gateway import jsontext
from gateway.accounts.database import (
    BEGIN_POSTGRES,
    TIMEOUT,
    Database,
    DatabaseUnavailable,
    execute_when_free,
)

T = TypeVar("T")

# Waiting for the lock and flushing to disk would hold the event loop. So this connection polls for the
# lock, and leaves checkpoints to the pooled ones, which run on threads, unless those fall far behind.
_SQLITE_SETTINGS = "PRAGMA busy_timeout = 0; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000"
_LOCK_NOT_AVAILABLE = "55P03"
# A busy worker can hold an organisation's row for longer than one lock time-out.
_LOCK_ATTEMPTS = 4


class CompiledStatement:
    def __init__(
        self, connection: "MeterConnection", statement: Any, columns: Sequence[str] | None = None
    ) -> None:
        self._sql = str(statement.compile(dialect=connection.database.dialect, column_keys=columns))
        self._is_sqlite = connection.database.is_sqlite

    def among(self, cursor: Any, ids: Collection[str]) -> list[tuple[Any, ...]]:
        """The rows of a statement whose condition is MeterConnection.is_among."""
        if not ids:
            return []
        among = jsontext.encode([*ids]).decode() if self._is_sqlite else [*ids]
        rows: list[tuple[Any, ...]] = cursor.execute(self._sql, {"among": among}).fetchall()
        return rows

    def for_each(self, cursor: Any, rows: Sequence[dict[str, Any]]) -> None:
        if len(rows) == 1:  # much cheaper on PostgreSQL
            cursor.execute(self._sql, rows[0])
        elif rows:
            cursor.executemany(self._sql, rows)


class MeterConnection:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._connection: Any = None

    def is_among(self, ids: ColumnElement[str]) -> ColumnElement[bool]:
        """IN, as one parameter, so that the SQL is the same for any number of values."""
        if self.database.is_sqlite:
            return ids.in_(select(column("value")).select_from(func.json_each(bindparam("among"))))
        return ids == any_(bindparam("among"))

    def transact(self, work: Callable[[Any], T], attempts: int = _LOCK_ATTEMPTS) -> T:
        """Run `work` with a DB-API cursor, in one transaction."""
        was_open, committing = self._connection is not None, False
        if not was_open:
            self._connection = self.database.own_connection()
            if self.database.is_sqlite:
                self._connection.executescript(_SQLITE_SETTINGS)
        connection, driver = self._connection, self.database.dialect.loaded_dbapi
        try:
            with self.database.time_limit(2 * TIMEOUT, connection):
                cursor = connection.cursor()
                if self.database.is_sqlite:
                    execute_when_free(cursor, "BEGIN IMMEDIATE")
                else:
                    cursor.execute(BEGIN_POSTGRES, prepare=False)
                result = work(cursor)
                committing = True
                connection.commit()
                return result
        except BaseException as error:
            # A connection that predates a restart of the database fails on its next use.
            was_stale = was_open and getattr(connection, "broken", False) and not isinstance(error, OSError)
            was_locked = getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE
            self.close()
            outage = driver.OperationalError, driver.InterfaceError, driver.InternalError, OSError
            if not (was_stale or isinstance(error, outage)):
                raise
            # What may have committed must not run again.
            if committing or attempts == 1 or not (was_stale or was_locked):
                raise DatabaseUnavailable.of(error) from None
        return self.transact(work, attempts - 1)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            if self.database.is_sqlite:  # closing alone keeps the lock while any cursor lives
                connection.rollback()
            connection.close()
