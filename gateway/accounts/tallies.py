"""Counts that all workers share and that lapse: the console's sign-in attempts and sign-outs."""

import threading

from cachetools import TTLCache
from sqlalchemy import Connection, select

from gateway.accounts import clock
from gateway.accounts.database import Database
from gateway.accounts.tables import tallies

_HIGH = 20


class Tallies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._add = database.upsert(tallies, adding=True).returning(tallies.c["count"])
        # Anyone can try to sign in, and must not be able to keep the database writing.
        self._high: TTLCache[str, int] = TTLCache(1000, ttl=1)
        self._lock = threading.Lock()

    def add(self, name: str, lasts: int) -> int:
        """The count, with this one. It starts again `lasts` milliseconds after its first.

        Past 20, it goes up only about once a second.
        """
        with self._lock:
            if high := self._high.get(name):
                return high

        def add(connection: Connection) -> int:
            now = clock.now()
            lapsed = select(tallies.c.name).where(tallies.c.expires_at <= now).with_for_update()
            # In one order everywhere, so that two workers cannot deadlock.
            connection.execute(tallies.delete().where(tallies.c.name.in_(lapsed.order_by(tallies.c.name))))
            count: int = connection.scalar(self._add, {"name": name, "count": 1, "expires_at": 0})
            if count == 1:
                connection.execute(tallies.update().filter_by(name=name).values(expires_at=now + lasts))
            return count

        if (count := self._database.write(add, party=("tally", name))) > _HIGH:
            with self._lock:
                self._high[name] = count
        return count

    def count(self, name: str) -> int:
        query = select(tallies.c["count"]).where(tallies.c.name == name, tallies.c.expires_at > clock.now())
        return self._database.read(lambda connection: connection.scalar(query)) or 0

    def forget(self, name: str) -> None:
        self._database.write(lambda connection: connection.execute(tallies.delete().filter_by(name=name)))
