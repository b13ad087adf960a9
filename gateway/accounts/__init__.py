"""Organisations, keys, limits, credit and usage. The only user of SQLAlchemy."""

import os
from collections.abc import Callable, Mapping

from gateway.accounts.callers import Callers
from gateway.accounts.counters import Counters
from gateway.accounts.database import Database, DatabaseUnavailable
from gateway.accounts.directory import Directory
from gateway.accounts.meter import Meter
from gateway.accounts.reports import Reports
from gateway.accounts.slots import Slots
from gateway.config import Settings


class Accounts:
    """Making one touches nothing: the database is opened, and migrated, when it is first needed."""

    def __init__(self, settings: Settings, backend_states: Callable[[], Mapping[str, str]] = dict) -> None:
        self._settings, self._backend_states = settings, backend_states
        self.database = Database(settings.database_url)
        self.directory = Directory(self.database)
        self.reports = Reports(self.database, settings.limits)
        self.callers = Callers(self.database, self.directory, settings.limits, settings.api_key)
        self.counters = Counters(self.database)
        self.slots = Slots()
        self._meters: dict[int, Meter] = {}
        self._secret = settings.secret

    @property
    def meter(self) -> Meter:
        """This process's own, started on first use: threads and greenlets do not outlive a fork."""
        pid = os.getpid()
        if pid not in self._meters:
            made = Meter(self.database, self._settings.limits, self.counters, self._backend_states)
            if self._meters.setdefault(pid, made) is not made:
                made.stop()
        return self._meters[pid]

    @property
    def secret(self) -> bytes:
        """The deployment's secret, the same on every instance."""
        self._secret = self._secret or self.directory.deployment_secret()
        return self._secret.encode()

    def check_ready(self) -> None:
        self.database.ping()
        if self.meter.is_away:
            raise DatabaseUnavailable("it does not take writes")

    def close(self) -> None:
        if meter := self._meters.pop(os.getpid(), None):
            meter.stop()
        self.database.close()
