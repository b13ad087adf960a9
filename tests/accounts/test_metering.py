import time

import pytest
from sqlalchemy import event

from gateway.accounts import clock
from gateway.accounts.entries import AdmissionRequest, Record, Settlement
from gateway.accounts.heartbeat import Heartbeat
from gateway.accounts.reports import Scope
from gateway.errors import GatewayError
from gateway.money import UNIT, Price


def request(accounts):
    """Admits one, and returns what its record needs."""
    now = clock.now()
    who = {"id": clock.new_generation_id(now), "started_at": now, "organisation": "acme", "key_id": "k"}
    who |= {"model": "m", "backend": "b", "dialect": "chat"}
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
