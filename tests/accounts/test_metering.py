import time

import pytest
from sqlalchemy import event

from gateway.accounts import clock
from gateway.accounts.database import DatabaseUnavailable
from gateway.accounts.entries import (
    AdmissionRequest,
    CountAdmissionRequest,
    Record,
    ReservationRequest,
    Settlement,
)
from gateway.accounts.heartbeat import Heartbeat
from gateway.accounts.outages import OutageLog
from gateway.accounts.quota import FundsReserved, Suspended, TooManyInFlight
from gateway.accounts.reports import Scope, record_view
from gateway.accounts.retention import Retention
from gateway.errors import GatewayError, OutOfFunds, Unauthenticated
from gateway.money import UNIT, Price, parse_amount
from tests.support.server import eventually


def request(accounts, ago=0, **more):
    """Admits one, and returns what its record needs."""
    now = clock.now() - ago
    who = {"id": clock.new_generation_id(now), "started_at": now, "organisation": "acme", "key_id": "k"}
    who |= {"model": "m", "backend": "b", "dialect": "chat"} | more
    accounts.meter.admit(AdmissionRequest(**who, price=Price(0, 0, UNIT), prompt_tokens=0, max_tokens=10))
    return who


def settle(accounts, who, outcome, cost=0, **fields):
    return accounts.meter.settle(
        Settlement(who["id"], "acme", Record(**who, outcome=outcome, cost=cost, **fields))
    )


@pytest.mark.parametrize(
    "outcomes", [("ok", "ok"), ("lost", "ok"), ("ok", "lost"), ("lost", "lost", "ok", "ok")]
)
def test_a_request_is_charged_once_even_if_its_worker_was_given_up_for_dead(accounts, new_key, outcomes):
    new_key(credit=5)
    who = request(accounts)
    assert all(settle(accounts, who, outcome, UNIT * (outcome == "ok")) for outcome in outcomes)
    organisation, [sums] = accounts.reports.organisation("acme"), accounts.reports.sums(Scope())
    assert (organisation["balance"], organisation["reserved"], organisation["in_flight"]) == (
        "4.00",
        "0.00",
        0,
    )
    assert (sums["requests"], sums["failed"], accounts.reports.record(who["id"])["outcome"]) == (1, 0, "ok")


def test_an_entry_that_the_database_refuses_blocks_no_other(accounts, new_key):
    new_key()
    assert not settle(accounts, request(accounts), "ok", output_tokens=2**70)
    assert settle(accounts, request(accounts), "ok")
    assert accounts.reports.organisation("acme")["in_flight"] == 0


def test_a_worker_that_was_itself_held_up_judges_no_other(accounts, new_key, monkeypatch):
    new_key()
    request(accounts)
    accounts.close()  # its hold now has no worker, as it would look a lease later
    held_up = Heartbeat(accounts.database, "held up", dict)
    later = time.monotonic() + 20
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert held_up.beat() == []
    assert len(Heartbeat(accounts.database, "steady", dict).beat()) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_admission_and_settlement_scan_no_table_that_grows(accounts, new_key, database_url):
    new_key(credit=1)
    steps = []

    engine = accounts.database.read(lambda connection: connection.engine)
    event.listen(engine, "checkout", lambda raw, *_: raw.set_trace_callback(steps.append))
    who = request(accounts)
    assert settle(accounts, who, "lost") and settle(accounts, who, "ok", 1)
    statements = [step for step in steps if step.startswith(("SELECT", "UPDATE", "DELETE"))]
    plans = accounts.database.read(
        lambda c: [row[-1] for step in statements for row in c.exec_driver_sql(f"EXPLAIN QUERY PLAN {step}")]
    )
    assert any("gateway_usage" in plan for plan in plans)
    assert {plan.split()[1] for plan in plans if plan.startswith("SCAN")} <= {
        "gateway_holds",
        "gateway_workers",
        "json_each",
    }


@pytest.mark.parametrize(
    "name", ["", " ", "a\nb", "a\0", "x" * 201, " ACME ", "ＡＣＭＥ", "Ac\u200bme", "\u200b", 1.5]
)
def test_what_cannot_name_a_new_organisation(admin, name):
    admin.create_organisation("Acme")
    with pytest.raises(GatewayError, match="name"):
        admin.create_organisation(name)


def test_a_record_is_read_back_as_it_was_announced(accounts, admin):
    admin.create_organisation("acme")
    who = request(accounts, key_id=admin.create_key("acme", name="laptop")["id"], user="ann", session="run-1")
    details = {
        "requested_model": "claude-x",
        "error": "The back end failed.",
        "attempts": [{"backend": "b", "model": "m", "error": "It answered 503."}],
        "helper_models": ["eyes"],
        "cache_write_tokens": 7,
        "searches": 2,
        "priced": False,
    }
    assert settle(accounts, who, "error", **details)
    stored = admin.record(who["id"])
    assert stored == record_view(Record(**who, outcome="error", **details), key_name="laptop")
    assert stored.items() >= (details | {"user": "ann", "session": "run-1"}).items()
    [sums] = admin.usage(by="key")
    assert [sums[name] for name in ("key_name", "cache_write_tokens", "searches", "unpriced")] == [
        "laptop",
        7,
        2,
        1,
    ]


def test_no_text_from_a_client_gets_it_a_free_request(accounts, admin, new_key):
    new_key(credit=10)
    noise = "".join(chr(0x20000 + n * 7919 % 40_000) for n in range(200))
    texts = ["a\0", "a\1", "\ud800", "x" * 100_000, noise]
    for text in texts:
        who = request(accounts, user=text, session=text[::-1])
        assert settle(accounts, who, "ok", UNIT, requested_model=text, error=text, attempts=[{"error": text}])
    assert admin.organisation("acme")["balance"] == "5.00"
    assert [row["cost"] for row in admin.usage(by="user,session")] == ["1.00"] * len(texts)


def test_cost_by_user_and_session(accounts, admin, new_key):
    new_key()
    for user, session, cost in (("ann", "a", 1), ("ann", "b", 2), ("bob", "c", 4), (None, None, 8)):
        who = request(accounts, user=user, session=session)
        assert settle(accounts, who, "lost") and settle(accounts, who, "ok", cost * UNIT)

    def costs(by, **query):
        return [(row[by], row["requests"], row["cost"]) for row in admin.usage(by=by, sort="cost", **query)]

    assert costs("user") == [(None, 1, "8.00"), ("bob", 1, "4.00"), ("ann", 2, "3.00")]
    assert costs("session", user="ann") == [("b", 1, "2.00"), ("a", 1, "1.00")]
    assert costs("organisation", session="c") == [("acme", 1, "4.00")]
    assert costs("user", limit=1, offset=1) == [("bob", 1, "4.00")]
    assert [record["session"] for record in admin.records(user="ann", session="b")] == ["b"]
    assert accounts.reports.timelines(Scope(), "user", clock.DAY, 2, "cost").keys() == {"", "bob", None}


def test_a_running_request_reserves_more_for_another_round(accounts, admin, new_key):
    new_key(credit="0.00003")  # 30 tokens, and each request has reserved 10
    first, second = request(accounts), request(accounts)

    def reserve(max_tokens, **more):
        asked = ReservationRequest(first["id"], "acme", "m", Price(0, 0, UNIT), 0, max_tokens, **more)
        return accounts.meter.admit(asked).max_tokens, admin.organisation("acme")["reserved"]

    assert reserve(4) == (4, "0.000024")
    assert reserve(10, spent=3000, fee=1000) == (10, "0.000024")
    with pytest.raises(FundsReserved):
        reserve(10)
    assert settle(accounts, second, "ok", 5000)
    assert reserve(100, spent=14_000) == (11, "0.000025")
    with pytest.raises(OutOfFunds):
        reserve(1, spent=25_000)
    assert settle(accounts, first, "ok", 25_000)
    assert [admin.organisation("acme")[name] for name in ("balance", "reserved")] == ["0.00", "0.00"]
    with pytest.raises(GatewayError, match="lost this request"):
        reserve(1)


def test_retention_deletes_old_records_and_keeps_every_sum(accounts, admin, new_key, monkeypatch):
    monkeypatch.setattr("gateway.accounts.retention._BATCH", 2)
    new_key(credit=100)
    for days in (40, 40, 35, 32, 31, 29):
        assert settle(accounts, request(accounts, days * clock.DAY, user="ann"), "ok", UNIT)
    before = admin.usage(by="day,user"), admin.usage(), admin.organisation("acme")
    retention = Retention(accounts.database, 30)
    eventually(lambda: len(list(admin.records())) == 1)
    retention.stop()
    assert (admin.usage(by="day,user"), admin.usage(), admin.organisation("acme")) == before
    assert [parse_amount(entry["amount"]) // UNIT for entry in admin.ledger("acme")] == [-1, -5, 100]
    assert len(list(admin.ledger("acme", charges=False))) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_server_deletes_old_records_only_if_it_is_told_to(accounts, admin, new_key, priced):
    new_key()
    assert settle(accounts, request(accounts, 400 * clock.DAY), "ok")
    assert priced().post().ok and len(list(admin.records())) == 2
    priced(GATEWAY_RETENTION_DAYS=365)
    eventually(lambda: len(list(admin.records())) == 1)


def test_refusals_are_counted_by_organisation_and_reason(accounts, admin, new_key):
    key = new_key()
    admin.update_organisation("acme", suspended=True)
    with pytest.raises(Suspended) as suspended:
        accounts.callers.with_key([key])
    for organisation, error in [("acme", TooManyInFlight(8))] * 3 + [(None, Unauthenticated())] * 2:
        accounts.counters.count_refusal(organisation, error)
        accounts.counters.flush()
    accounts.counters.count_refusal(None, suspended.value)
    accounts.counters.flush()
    assert [tuple(row.values()) for row in admin.refusals()] == [
        ("acme", "concurrency", 3),
        (None, "authentication", 2),
        ("acme", "suspended", 1),
    ]
    assert (len(admin.refusals("acme")), admin.refusals(until="2020-01-01")) == (2, [])


def test_workers_share_the_history_of_a_back_ends_outages(accounts, monkeypatch):
    one, other = accounts.outages, OutageLog(accounts.database)

    def at(time, log, error=None):
        monkeypatch.setattr(clock, "now", lambda: clock.parse_moment(f"2027-01-01T{time}"))
        log.failed("b", error) if error else log.succeeded("b")
        log.flush()
        return [
            (
                each["started_at"][11:19],
                each["ended_at"] and each["ended_at"][11:19],
                each["failures"],
                each["last_error"],
            )
            for each in one.history("b")
        ]

    assert at("09:00:00", one) == []
    at("10:00:00", one, "refused")
    assert at("10:05:00", other, "503") == [("10:00:00", None, 2, "503")]
    assert at("10:04:00", one) == [("10:00:00", None, 2, "503")]
    assert at("10:06:00", one) == [("10:00:00", "10:06:00", 2, "503")]
    assert at("10:06:30", other, "again") == [("10:00:00", None, 3, "again")]
    at("10:07:00", other)
    assert at("11:00:00", one, "new") == [("11:00:00", None, 1, "new"), ("10:00:00", "10:07:00", 3, "again")]
    monkeypatch.setattr("gateway.accounts.outages._KEPT", 2)
    at("11:01:00", one)
    assert [each[0] for each in at("12:00:00", one, "third")] == ["12:00:00", "11:00:00"]


def test_a_meter_that_has_stopped_keeps_nobody_waiting(accounts, new_key):
    caller, meter = accounts.callers.with_key([new_key()]), accounts.meter
    meter.stop()
    with pytest.raises(DatabaseUnavailable):
        meter.admit(CountAdmissionRequest(caller.organisation))
    assert not meter.settle(Settlement("id", caller.organisation, None))
