"""Counts that all workers share and that lapse: the console's sign-in attempts, sign-outs and sent forms."""

from sqlalchemy import Connection, select

from gateway.accounts import clock
from gateway.accounts.database import PATIENCE, Database
from gateway.accounts.tables import tallies


class Tallies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._add = database.upsert(tallies, adding=True).returning(tallies.c["count"])

    def add(self, name: str, lasts: int) -> int:
        """The count, with this one. It starts again `lasts` milliseconds after its first."""

        def add(connection: Connection) -> int:
            now = clock.now()
            lapsed = select(tallies.c.name).where(tallies.c.expires_at <= now).with_for_update()
            # In one order everywhere, so that two workers cannot deadlock.
            connection.execute(tallies.delete().where(tallies.c.name.in_(lapsed.order_by(tallies.c.name))))
            count: int = connection.scalar(self._add, {"name": name, "count": 1, "expires_at": 0})
            if count == 1:
                connection.execute(tallies.update().filter_by(name=name).values(expires_at=now + lasts))
            return count

        return self._database.write(add)

    def count(self, name: str) -> int:
        query = select(tallies.c["count"]).where(tallies.c.name == name, tallies.c.expires_at > clock.now())
        return self._database.read(lambda connection: connection.scalar(query), PATIENCE) or 0

    def forget(self, name: str) -> None:
        self._database.write(lambda connection: connection.execute(tallies.delete().filter_by(name=name)))
