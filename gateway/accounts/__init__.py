"""Organisations, keys, limits, credit and usage. The only user of SQLAlchemy."""

import os
from collections.abc import Callable, Mapping

from gateway.accounts.administration import Administration, Interface
from gateway.accounts.callers import Callers
from gateway.accounts.counters import Counters
from gateway.accounts.database import Database, DatabaseUnavailable
from gateway.accounts.descriptions import Descriptions
from gateway.accounts.directory import Directory
from gateway.accounts.loader import BatchLoader
from gateway.accounts.meter import Meter
from gateway.accounts.outages import OutageLog
from gateway.accounts.reports import Reports
from gateway.config import Settings


class Accounts:
    """Making one touches nothing: the database is opened, and migrated, when it is first needed."""

    def __init__(self, settings: Settings, backend_states: Callable[[], Mapping[str, str]] = dict) -> None:
        self._settings, self._backend_states = settings, backend_states
        self.database = Database(settings.database_url)
        self.directory = Directory(self.database)
        self.reports = Reports(self.database, settings.limits)
        self.callers = Callers(self.database, self.directory, settings)
        self.counters = Counters(self.database)
        self.descriptions = Descriptions(self.database)
        self.outages = OutageLog(self.database)
        self._meters: dict[int, Meter] = {}
        self._secret = settings.secret
        # Through loaders, so that any number of requests at once cause one query.
        self._stored_secret = BatchLoader(lambda _: {"deployment": self.directory.deployment_secret()}, 0)
        self._reachable = BatchLoader(lambda _: {"database": self.database.ping()}, 0)

    def administration(self, interface: Interface) -> Administration:
        """`interface` goes into the log of changes."""
        return Administration(interface, self.database, self.reports, self._key_secret, self.callers.forget)

    @property
    def meter(self) -> Meter:
        """This process's own, started on first use: threads and greenlets do not outlive a fork."""
        pid = os.getpid()
        if pid not in self._meters:
            flushes = self.counters.flush, self.outages.flush
            made = Meter(self.database, self._settings, flushes, self._backend_states)
            if self._meters.setdefault(pid, made) is not made:
                made.stop()
        return self._meters[pid]

    @property
    def secret(self) -> bytes:
        """The deployment's secret, the same on every instance."""
        self._secret = self._secret or self._stored_secret.get("deployment")
        assert self._secret
        return self._secret.encode()

    def check_ready(self) -> None:
        self._reachable.get("database")
        if self.meter.database_is_down:
            raise DatabaseUnavailable("it does not take writes")

    def close(self) -> None:
        if meter := self._meters.pop(os.getpid(), None):
            meter.stop()
        self.database.close()

    def _key_secret(self) -> bytes:
        # The deployment's secret may be in the database; the admin secret never is.
        return self.secret + (self._settings.admin_secret or "").encode()
