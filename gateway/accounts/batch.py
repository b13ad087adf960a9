"""Posts a batch of admissions and settlements in one transaction.

Every worker of every instance does so under the lock of the organisation's row: that lock is the one
coordination mechanism.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from itertools import starmap
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Text, bindparam, literal_column, select

from gateway.accounts import clock
from gateway.accounts.entries import (
    Admission,
    AdmissionRequest,
    CountAdmissionRequest,
    Entry,
    Record,
    Settlement,
    Started,
)
from gateway.accounts.quota import KeyTotals, Quota, Taken, Totals
from gateway.accounts.tables import holds, hourly, keys, ledger, organisations, usage
from gateway.accounts.writer import Statement, Writer
from gateway.config import Limits
from gateway.errors import GatewayError

Verdict = Admission | GatewayError | None
Row = dict[str, Any]

_BUDGET_TOTALS = ("month", "month_spent", "reserved")
_ORGANISATION_TOTALS = (
    *_BUDGET_TOTALS,
    *("balance", "in_flight", "requests_used", "tokens_used", "counts_used", "drained_at"),
)
_REQUEST_COLUMNS = Started.__struct_fields__
_CHARGE_COLUMNS = ("organisation", "created_at", "amount", "generation_id")
_SUMMED = ("input_tokens", "cached_tokens", "output_tokens", "cost")
_HOURLY_KEY = [column.name for column in hourly.primary_key]
_HOURLY_SUMS = [column.name for column in hourly.columns if not column.primary_key]

SELECT_TOTALS = select(*(organisations.c[name] for name in Totals.__struct_fields__))


class BatchPoster:
    def __init__(self, writer: Writer, defaults: Limits, worker: str) -> None:
        self._defaults, self._worker = defaults, worker
        prepared, among = functools.partial(Statement, writer), writer.is_among
        which = bindparam("which", "", Text())
        named = organisations.c.name
        # In one order everywhere, so that two workers cannot deadlock.
        self._lock = prepared(SELECT_TOTALS.where(among(named)).order_by(named).with_for_update())
        key_totals = select(*(keys.c[name] for name in KeyTotals.__struct_fields__))
        self._read_keys = prepared(key_totals.where(among(keys.c.id)))
        taken = holds.c.id, holds.c.key_id, holds.c.reserved, holds.c.tokens
        self._take_holds = prepared(holds.delete().where(among(holds.c.id)).returning(*taken))
        lost = usage.delete().where(among(usage.c.id), usage.c.outcome == literal_column("'lost'"))
        self._take_lost = prepared(lost.returning(*(usage.c[name] for name in _REQUEST_COLUMNS)))
        self._add_holds, self._add_records = prepared(holds.insert()), prepared(usage.insert())
        self._add_charges = prepared(ledger.insert().inline(), _CHARGE_COLUMNS)
        self._add_hourly = prepared(writer.database.upsert(hourly, adding=True))
        self._save_keys = prepared(keys.update().where(keys.c.id == which), _BUDGET_TOTALS)
        self._save_organisations = prepared(
            organisations.update().where(named == which), _ORGANISATION_TOTALS
        )

    def post(self, entries: Sequence[Entry], cursor: Any) -> list[Verdict]:
        """A verdict for each entry. Posting a settlement twice changes nothing."""
        locked = [Totals(*row) for row in self._lock.among(cursor, {entry.organisation for entry in entries})]
        now = clock.now()
        quotas = {totals.name: Quota(totals, self._defaults, now) for totals in locked}

        settlements = {entry.id: entry for entry in entries if isinstance(entry, Settlement)}
        held = {id: Taken(*taken) for id, *taken in self._take_holds.among(cursor, settlements)}
        # A worker that was given up for dead may yet come back with the true record.
        corrected = [_lost(row) for row in self._take_lost.among(cursor, settlements.keys() - held)]
        records = [record for id in (*held, *(r.id for r in corrected)) if (record := settlements[id].record)]

        paying = {entry.key_id for entry in entries if isinstance(entry, AdmissionRequest) and entry.price}
        paying |= {taken.key_id for taken in held.values() if taken.reserved}
        paying |= {record.key_id for record in records if record.cost}
        key_totals = {key.id: key for key in starmap(KeyTotals, self._read_keys.among(cursor, paying))}

        for id, taken in held.items():
            settlement, key = settlements[id], key_totals.get(taken.key_id)
            quotas[settlement.organisation].release(taken, key, reached_backend=bool(settlement.record))
        for record in records:
            quotas[record.organisation].charge(record, key_totals.get(record.key_id))
        new_holds: list[Row] = []
        verdicts = [self._judge(e, quotas[e.organisation], key_totals, new_holds) for e in entries]

        charged = [r for r in records if r.cost and quotas[r.organisation].totals.balance is not None]
        self._add_holds.for_each(cursor, new_holds)
        self._add_records.for_each(cursor, [asdict(record) for record in records])
        self._add_charges.for_each(cursor, [_charge(record, now) for record in charged])
        self._add_hourly.for_each(cursor, _hourly_sums(records, less=corrected))
        self._save_keys.for_each(cursor, [asdict(key) | {"which": key.id} for key in key_totals.values()])
        self._save_organisations.for_each(cursor, [asdict(each) | {"which": each.name} for each in locked])
        return verdicts

    def _judge(self, entry: Entry, quota: Quota, keys: dict[str, KeyTotals], new_holds: list[Row]) -> Verdict:
        try:
            if isinstance(entry, CountAdmissionRequest):
                return quota.admit_count()
            if isinstance(entry, AdmissionRequest):
                grant, taken = quota.admit(entry, keys.get(entry.key_id))
                new_holds.append(asdict(entry) | asdict(taken) | {"worker": self._worker})
                return grant
        except GatewayError as refusal:
            return refusal
        return None


def lost_settlement(hold: Any) -> Settlement:
    return Settlement(hold.id, hold.organisation, _lost([getattr(hold, name) for name in _REQUEST_COLUMNS]))


def _lost(request: Sequence[Any]) -> Record:
    """The record of a request whose worker died. Nobody knows what it produced, so it is free."""
    return Record(*request, outcome="lost")


def _charge(record: Record, now: int) -> Row:
    return dict(zip(_CHARGE_COLUMNS, (record.organisation, now, -record.cost, record.id), strict=True))


def _hourly_sums(records: list[Record], less: list[Record]) -> list[Row]:
    sums: defaultdict[tuple[Any, ...], Row] = defaultdict(lambda: dict.fromkeys(_HOURLY_SUMS, 0))
    for sign, group in ((1, records), (-1, less)):
        for record in group:
            hour = record.started_at // clock.HOUR * clock.HOUR
            row = sums[hour, record.organisation, record.key_id, record.model]
            row["requests"] += sign
            for name in _SUMMED:
                row[name] += sign * getattr(record, name)
            if record.outcome == "ok":
                row["answered"] += sign
                row["first_token_ms"] += sign * (record.first_token_ms or 0)
                row["duration_ms"] += sign * (record.duration_ms or 0)
    return [dict(zip(_HOURLY_KEY, key, strict=True)) | row for key, row in sums.items()]
