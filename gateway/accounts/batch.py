"""Posts a batch of admissions and settlements in one transaction.

Every worker of every instance does so under the lock of the organisation's row: that lock is the one
coordination mechanism.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from itertools import starmap
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Table, Text, bindparam, literal_column, select

from gateway.accounts import clock
from gateway.accounts.connection import CompiledStatement, MeterConnection
from gateway.accounts.entries import (
    KEYLESS,
    Admission,
    AdmissionRequest,
    CountAdmissionRequest,
    Entry,
    Record,
    ReservationRequest,
    Settlement,
    Started,
    attribution,
    record_row,
)
from gateway.accounts.quota import Hold, KeyTotals, Quota, Totals
from gateway.accounts.tables import holds, hourly, hourly_by_session, keys, ledger, organisations, usage
from gateway.config import Limits
from gateway.errors import GatewayError, Unavailable

Result = Admission | GatewayError | None
Row = dict[str, Any]

_RUNNING_TOTALS = (
    *("month", "month_spent", "reserved", "in_flight", "requests_used", "tokens_used", "counts_used"),
    *("drained_at", "last_token_limit", "token_limit_lowered_at"),
)
_REQUEST_COLUMNS = (*Started.__struct_fields__, "user", "session")
_CHARGE_COLUMNS = ("organisation", "created_at", "amount", "generation_id")
_SUMMED = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "searches", "cost")
_summed_of = operator.itemgetter(*_SUMMED)
_HOURLY_SUMS = ("requests", "unpriced", "answered", "first_token_ms", "duration_ms", *_SUMMED)
_HOURLY_GROUPS = {
    table: [column.name for column in table.primary_key if column.name != "hour"]
    for table in (hourly, hourly_by_session)
}

SELECT_TOTALS = select(*(organisations.c[name] for name in Totals.__struct_fields__))


class BatchPoster:
    def __init__(self, connection: MeterConnection, defaults: Limits, worker: str) -> None:
        self._defaults, self._worker = defaults, worker
        compiled, among = functools.partial(CompiledStatement, connection), connection.is_among
        which, id = bindparam("which", "", Text()), organisations.c.id
        # In one order everywhere, so that two workers cannot deadlock.
        self._lock = compiled(SELECT_TOTALS.where(among(id)).order_by(id).with_for_update())
        key_totals = select(*(keys.c[name] for name in KeyTotals.__struct_fields__))
        self._read_keys = compiled(key_totals.where(among(keys.c.id)))
        taken = holds.c.id, *(holds.c[name] for name in Hold.__struct_fields__)
        self._read_holds = compiled(select(*taken).where(among(holds.c.id)))
        self._take_holds = compiled(holds.delete().where(among(holds.c.id)).returning(*taken))
        lost = usage.delete().where(among(usage.c.id), usage.c.outcome == literal_column("'lost'"))
        self._take_lost = compiled(lost.returning(*(usage.c[name] for name in _REQUEST_COLUMNS)))
        self._add_holds, self._add_records = compiled(holds.insert()), compiled(usage.insert())
        self._add_charges = compiled(ledger.insert().inline(), _CHARGE_COLUMNS)
        self._add_sums = {
            table: compiled(connection.database.upsert(table, adding=True)) for table in _HOURLY_GROUPS
        }
        self._save_holds = compiled(holds.update().where(holds.c.id == which), ["reserved", "tokens"])
        self._save_keys = compiled(keys.update().where(keys.c.id == which), _RUNNING_TOTALS)
        self._save_organisations = compiled(
            organisations.update().where(id == which), (*_RUNNING_TOTALS, "balance")
        )

    def post(self, entries: Sequence[Entry], cursor: Any) -> list[Result]:
        """A result for each entry. Posting a settlement twice changes nothing."""
        locked = [Totals(*row) for row in self._lock.among(cursor, {entry.organisation for entry in entries})]
        now = clock.now()
        quotas = {totals.id: Quota(totals, self._defaults, now) for totals in locked}

        settlements = {entry.id: entry for entry in entries if isinstance(entry, Settlement)}
        ended = {id: Hold(*hold) for id, *hold in self._take_holds.among(cursor, settlements)}
        # A worker that was given up for dead may yet come back with the true record.
        corrected = [_lost(row) for row in self._take_lost.among(cursor, settlements.keys() - ended)]
        records = [
            record for id in (*ended, *(r.id for r in corrected)) if (record := settlements[id].record)
        ]
        continuing = {entry.id for entry in entries if isinstance(entry, ReservationRequest)}
        running = {id: Hold(*hold) for id, *hold in self._read_holds.among(cursor, continuing)}

        key_ids = {e.key_id for e in entries if isinstance(e, AdmissionRequest | CountAdmissionRequest)}
        key_ids |= {hold.key_id for hold in (*ended.values(), *running.values())}
        key_ids |= {record.key_id for record in corrected}
        key_rows = self._read_keys.among(cursor, key_ids.difference(KEYLESS, [""]))
        key_totals = {key.id: key for key in starmap(KeyTotals, key_rows)}

        for id, hold in ended.items():
            settlement = settlements[id]
            quotas[settlement.organisation].release(hold, key_totals.get(hold.key_id), settlement.record)
        for record in records:
            if record.cost:
                quotas[record.organisation].charge(record.cost, key_totals.get(record.key_id))
        new_holds: list[Row] = []
        results = [self._admit(e, quotas[e.organisation], key_totals, running, new_holds) for e in entries]

        charged = [r for r in records if r.cost and quotas[r.organisation].totals.balance is not None]
        rows = [record_row(record) for record in records]
        self._add_holds.for_each(cursor, new_holds)
        self._add_records.for_each(cursor, rows)
        self._add_charges.for_each(cursor, [_charge(record, now) for record in charged])
        if rows or corrected:
            shares: list[tuple[Row, Sequence[int]]] = [(row, _hourly_share(row)) for row in rows]
            shares += [(row, [-n for n in _hourly_share(row)]) for row in map(asdict, corrected)]
            for table, add in self._add_sums.items():
                add.for_each(cursor, _hourly_sums(table, shares))
        self._save_holds.for_each(cursor, [asdict(hold) | {"which": id} for id, hold in running.items()])
        self._save_keys.for_each(cursor, [asdict(key) | {"which": key.id} for key in key_totals.values()])
        self._save_organisations.for_each(cursor, [asdict(each) | {"which": each.id} for each in locked])
        return results

    def _admit(
        self,
        entry: Entry,
        quota: Quota,
        keys: dict[str, KeyTotals],
        running: dict[str, Hold],
        new_holds: list[Row],
    ) -> Result:
        try:
            if isinstance(entry, AdmissionRequest):
                admission, hold = quota.admit(entry, keys.get(entry.key_id))
                new_holds.append(asdict(entry) | attribution(entry) | asdict(hold) | {"worker": self._worker})
                return admission
            if isinstance(entry, CountAdmissionRequest):
                return quota.admit_count(keys.get(entry.key_id))
            if isinstance(entry, ReservationRequest):
                if entry.id not in running:
                    return Unavailable("The gateway lost this request's reservation. Try again.")
                return quota.reserve_more(entry, running[entry.id], keys.get(running[entry.id].key_id))
        except GatewayError as refusal:
            return refusal.with_traceback(None)  # its frames would keep the whole batch alive
        return None


def lost_settlement(hold: Any) -> Settlement:
    return Settlement(hold.id, hold.organisation, _lost([getattr(hold, name) for name in _REQUEST_COLUMNS]))


def _lost(request: Sequence[Any]) -> Record:
    """The record of a request whose worker died. Nobody knows what it produced, so it is free."""
    return Record(**dict(zip(_REQUEST_COLUMNS, request, strict=True)), outcome="lost")


def _charge(record: Record, now: int) -> Row:
    return dict(zip(_CHARGE_COLUMNS, (record.organisation, now, -record.cost, record.id), strict=True))


def _hourly_share(record: Row) -> tuple[int, ...]:
    """What one record adds to each of _HOURLY_SUMS."""
    is_ok = record["outcome"] == "ok"
    times = (record["first_token_ms"] or 0, record["duration_ms"] or 0) if is_ok else (0, 0)
    return 1, not record["priced"], is_ok, *times, *_summed_of(record)


def _hourly_sums(table: Table, shares: list[tuple[Row, Sequence[int]]]) -> list[Row]:
    names = _HOURLY_GROUPS[table]
    groups: defaultdict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)
    for record, share in shares:
        hour = record["started_at"] // clock.HOUR * clock.HOUR
        groups[hour, *[record[name] or "" for name in names]].append(share)
    columns = "hour", *names, *_HOURLY_SUMS
    return [
        dict(zip(columns, (*group, *map(sum, zip(*added, strict=True))), strict=True))
        for group, added in groups.items()
    ]
