"""Posts a batch of admissions and settlements in one transaction.

Every worker of every instance does so under the lock of the organisation's row: that lock is the one
coordination mechanism.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import BindParameter, Connection, bindparam, select

from gateway.accounts import clock
from gateway.accounts.database import Database
from gateway.accounts.entries import Claim, CountClaim, Entry, Grant, Record, Settlement
from gateway.accounts.quota import KeyTotals, Quota, Taken, Totals
from gateway.accounts.tables import holds, hourly, keys, ledger, organisations, usage
from gateway.config import Limits
from gateway.errors import GatewayError

Verdict = Grant | GatewayError | None
Row = dict[str, Any]

_BUDGET_TOTALS = ("month", "month_spent", "reserved")
_ORGANISATION_TOTALS = (
    *_BUDGET_TOTALS,
    *("balance", "in_flight", "requests_used", "tokens_used", "counts_used", "drained_at"),
)
_REQUEST_COLUMNS = ("id", "started_at", "organisation", "key_id", "model", "backend", "dialect")
_SUMMED = ("input_tokens", "cached_tokens", "output_tokens", "cost")
_HOURLY_KEY = [column.name for column in hourly.primary_key]
_HOURLY_SUMS = [column.name for column in hourly.columns if not column.primary_key]

_AMONG: BindParameter[list[str]] = bindparam("among", expanding=True)
SELECT_TOTALS = select(*(organisations.c[name] for name in Totals.__struct_fields__))
# In one order everywhere, so that two workers cannot deadlock.
_LOCK_ORGANISATIONS = (
    SELECT_TOTALS.where(organisations.c.name.in_(_AMONG)).order_by(organisations.c.name).with_for_update()
)
_READ_KEYS = select(*(keys.c[name] for name in KeyTotals.__struct_fields__)).where(keys.c.id.in_(_AMONG))
_TAKE_HOLDS = (
    holds.delete()
    .where(holds.c.id.in_(_AMONG))
    .returning(holds.c.id, holds.c.key_id, holds.c.reserved, holds.c.tokens)
)
_TAKE_LOST = usage.delete().where(usage.c.id.in_(_AMONG), usage.c.outcome == "lost").returning(usage)
_SAVE_ORGANISATION = organisations.update().where(organisations.c.name == bindparam("which"))
_SAVE_KEY = keys.update().where(keys.c.id == bindparam("which"))
_ADD_HOLD, _ADD_RECORD, _ADD_CHARGE = holds.insert(), usage.insert(), ledger.insert()


class Books:
    def __init__(self, database: Database, defaults: Limits, worker: str) -> None:
        self._defaults, self._worker = defaults, worker
        self._add_hourly = database.upsert(hourly, adding=True)

    def post(self, connection: Connection, entries: Sequence[Entry]) -> list[Verdict]:
        """A verdict for each entry. Posting a settlement twice changes nothing."""
        rows = connection.execute(_LOCK_ORGANISATIONS, {"among": list({e.organisation for e in entries})})
        now = clock.now()
        quotas = {row.name: Quota(Totals(*row), self._defaults, now) for row in rows.all()}

        settlements = {entry.id: entry for entry in entries if isinstance(entry, Settlement)}
        held = _among(connection, _TAKE_HOLDS, settlements)
        # A worker that was given up for dead may yet come back with the true record.
        late = settlements.keys() - {hold.id for hold in held}
        corrected = [Record(**row._mapping) for row in _among(connection, _TAKE_LOST, late)]
        records = [record for row in (*held, *corrected) if (record := settlements[row.id].record)]

        paying = {entry.key_id for entry in entries if isinstance(entry, Claim) and entry.price}
        paying |= {hold.key_id for hold in held if hold.reserved}
        paying |= {record.key_id for record in records if record.cost}
        key_totals = {row.id: KeyTotals(*row) for row in _among(connection, _READ_KEYS, paying)}

        for id, key_id, reserved, tokens in held:
            settlement = settlements[id]
            quotas[settlement.organisation].release(
                Taken(reserved, tokens), key_totals.get(key_id), reached_backend=settlement.record is not None
            )
        for record in records:
            quotas[record.organisation].charge(record, key_totals.get(record.key_id))
        new_holds: list[Row] = []
        verdicts = [
            self._judge(entry, quotas[entry.organisation], key_totals, new_holds) for entry in entries
        ]

        charges = [
            {"organisation": r.organisation, "created_at": now, "amount": -r.cost, "generation_id": r.id}
            for r in records
            if r.cost and quotas[r.organisation].totals.balance is not None
        ]
        for statement, parameters in (
            (_ADD_HOLD, new_holds),
            (_ADD_RECORD, [asdict(record) for record in records]),
            (_ADD_CHARGE, charges),
            (self._add_hourly, _hourly_sums(records, less=corrected)),
            (_SAVE_KEY, [_columns(key, _BUDGET_TOTALS, which=id) for id, key in key_totals.items()]),
            (
                _SAVE_ORGANISATION,
                [_columns(q.totals, _ORGANISATION_TOTALS, which=n) for n, q in quotas.items()],
            ),
        ):
            if parameters:
                connection.execute(statement, parameters)
        return verdicts

    def _judge(self, entry: Entry, quota: Quota, keys: dict[str, KeyTotals], new_holds: list[Row]) -> Verdict:
        try:
            if isinstance(entry, CountClaim):
                return quota.admit_count()
            if isinstance(entry, Claim):
                grant, taken = quota.admit(entry, keys.get(entry.key_id))
                new_holds.append(
                    _columns(
                        entry,
                        _REQUEST_COLUMNS,
                        worker=self._worker,
                        reserved=taken.reserved,
                        tokens=taken.tokens,
                    )
                )
                return grant
        except GatewayError as refusal:
            return refusal
        return None


def lost_settlement(hold: Any) -> Settlement:
    """The end of a request whose worker died. Nobody knows what it produced, so it is free."""
    return Settlement(hold.id, hold.organisation, Record(**_columns(hold, _REQUEST_COLUMNS), outcome="lost"))


def _among(connection: Connection, statement: Any, ids: Iterable[str]) -> Sequence[Any]:
    among = list(ids)
    return connection.execute(statement, {"among": among}).all() if among else ()


def _columns(source: object, names: Iterable[str], **more: object) -> Row:
    return {name: getattr(source, name) for name in names} | more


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
