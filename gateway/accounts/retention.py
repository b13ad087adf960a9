"""Deletes usage records past their age. The hourly sums and every balance stay as they are."""

import logging
from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Connection, select

from gateway.accounts import clock
from gateway.accounts.database import Database, DatabaseUnavailable, lock_task
from gateway.accounts.tables import ledger, usage
from gateway.concurrency import in_background, new_event

_BATCH = 500
_PAUSE, _INTERVAL = 0.05, 600  # seconds between batches, in which admissions get the lock, and between runs
_MERGED = ""  # the generation id of a ledger entry that stands for a day's charges

log = logging.getLogger("gateway")


class Retention:
    def __init__(self, database: Database, days: int) -> None:
        self._database, self._days = database, days
        self._stopping = new_event()
        in_background(self._run)

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        deleted = _BATCH
        while not self._stopping.wait(_PAUSE if deleted == _BATCH else _INTERVAL):
            deleted = 0
            try:
                deleted = self._database.write(self._delete_batch, sync=False, party=self)
            except DatabaseUnavailable:
                pass  # the meter logs it
            except Exception:
                log.exception("Deleting old usage records failed")

    def _delete_batch(self, connection: Connection) -> int:
        lock_task(connection, "retention")
        is_old = usage.c.id < clock.first_id_at(clock.now() - self._days * clock.DAY)
        oldest = select(usage.c.id, usage.c.organisation).where(is_old).order_by(usage.c.id).limit(_BATCH)
        rows = connection.execute(oldest).all()
        by_organisation: defaultdict[str, list[str]] = defaultdict(list)
        for id, organisation in rows:
            by_organisation[organisation].append(id)
        for organisation, ids in by_organisation.items():
            _merge_charges(connection, organisation, ids)
        connection.execute(usage.delete().where(usage.c.id.in_([row.id for row in rows])))
        return len(rows)


def _merge_charges(connection: Connection, organisation: str, generation_ids: list[str]) -> None:
    """The ledger keeps one entry a day in their place, so that it still adds up to the balance.

    Entries are only updated and deleted: a new one would wait for the lock of its organisation's row.
    """
    own = ledger.c.organisation == organisation
    charges = select(ledger).where(own, ledger.c.generation_id.in_(generation_ids))
    amounts: Counter[str] = Counter()
    entries: defaultdict[str, list[Any]] = defaultdict(list)
    for entry in connection.execute(charges).all():
        note = f"Charges of {clock.iso(entry.created_at)[:10]}"
        amounts[note] += entry.amount
        entries[note].append(entry.id)
    for note, ids in entries.items():
        merged = connection.execute(
            select(ledger).where(own).filter_by(generation_id=_MERGED, note=note)
        ).first()
        kept, amount = (merged.id, merged.amount + amounts[note]) if merged else (min(ids), amounts[note])
        connection.execute(
            ledger.update().filter_by(id=kept).values(amount=amount, generation_id=_MERGED, note=note)
        )
        connection.execute(ledger.delete().where(ledger.c.id.in_(ids), ledger.c.id != kept))
