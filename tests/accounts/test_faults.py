"""Killed workers and absent databases."""

import contextlib
import itertools
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import requests

from gateway.accounts.reports import Scope
from gateway.money import UNIT, parse_amount
from tests.support.backend import Says
from tests.support.server import events_of, eventually

CREDIT = 1000


class Load:
    """Six clients, streamed and not, that note which answers they got whole."""

    def __init__(self, gateway, key):
        self.whole, self.statuses = [], set()
        self._gateway, self._key, self._stop = gateway, key, threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(6)
        self._clients = [self._pool.submit(self._ask, stream) for stream in [False, True] * 3]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        assert not any(client.exception() for client in self._clients)

    def runs_a_while(self):
        target = len(self.whole) + 30
        eventually(lambda: len(self.whole) >= target, 60)

    def _ask(self, stream):
        for _ in itertools.takewhile(lambda _: not self._stop.is_set(), range(20_000)):
            with contextlib.suppress(requests.RequestException):
                response = self._gateway.post(key=self._key, stream=stream)
                self.statuses.add(response.status_code)
                if ("message_stop" if stream else "end_turn") in response.text:
                    self.whole.append(response.headers["request-id"])
                    continue
            self._stop.wait(0.05)


def assert_totals_agree(accounts, whole):
    eventually(lambda: accounts.reports.organisation("acme")["in_flight"] == 0, 40)
    records = {record["generation_id"]: record for record in accounts.reports.records(Scope())}
    assert {(records[id]["outcome"], records[id]["cost"]) for id in whole} == {("ok", "0.005")}
    spent = sum(parse_amount(record["cost"]) for record in records.values())
    entries = list(accounts.reports.ledger("acme"))
    organisation, [sums] = accounts.reports.organisation("acme"), accounts.reports.sums(Scope())
    assert (
        parse_amount(organisation["balance"])
        == sum(parse_amount(e["amount"]) for e in entries)
        == CREDIT * UNIT - spent
    )
    assert len({entry["generation_id"] for entry in entries}) == len(entries)
    assert (organisation["reserved"], sums["requests"], parse_amount(sums["cost"])) == (
        "0.00",
        len(records),
        spent,
    )
    return records


def test_kill_9_under_load_loses_nothing_and_the_slots_come_back(priced, backend, accounts, new_key):
    gateway, key = priced(WEB_CONCURRENCY=2), new_key(credit=CREDIT, concurrency=50)
    backend.script = lambda body: Says("Hi", *[threading.Event()] * (body["max_tokens"] == 7))
    doomed = gateway.post(key=key, stream=True, max_tokens=7)
    with Load(gateway, key) as load:
        load.runs_a_while()
        for pid in gateway.worker_pids:
            os.kill(pid, signal.SIGKILL)
        load.runs_a_while()
    assert assert_totals_agree(accounts, load.whole)[doomed.headers["request-id"]]["outcome"] == "lost"


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_database_restart_under_load(priced, backend, accounts, new_key, postgres):
    gateway, key = priced(WEB_CONCURRENCY=2), new_key(credit=CREDIT, concurrency=50)
    with Load(gateway, key) as load:
        load.runs_a_while()
        postgres.stop()
        try:
            refused = gateway.post(key=key)
            assert (refused.status_code, "database" in refused.json()["error"]["message"]) == (503, True)
            assert (gateway.get("/readyz").status_code, gateway.get("/healthz").status_code) == (503, 200)
        finally:
            postgres.start()
        load.runs_a_while()
    assert load.statuses <= {200, 503}
    assert len(assert_totals_agree(accounts, load.whole)) == len(backend.seen)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_database_that_turns_read_only_is_unavailable(priced, backend, accounts, new_key, database_url):
    gateway, key = priced(), new_key(credit=CREDIT)
    backend.script = Says("Hi", go_on := threading.Event())
    response = gateway.post(key=key, stream=True)
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute("SET default_transaction_read_only = off")
        admin.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        try:
            admin.execute("SELECT pg_reload_conf()")
            eventually(lambda: gateway.get("/readyz").status_code == 503)
            go_on.set()
            assert gateway.post(key=key).status_code == 503
        finally:
            admin.execute("ALTER SYSTEM RESET default_transaction_read_only")
            admin.execute("SELECT pg_reload_conf()")
    assert "message_stop" in response.text
    assert_totals_agree(accounts, [response.headers["request-id"]])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_answer_is_not_whole_until_its_record_is_stored(priced, backend, accounts, new_key, database_url):
    gateway, key = priced(), new_key(credit=CREDIT)
    backend.script = Says("Hi", go_on := threading.Event())
    response = gateway.post(key=key, stream=True)
    with contextlib.closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as other:
        other.execute("BEGIN IMMEDIATE")
        go_on.set()
        assert gateway.get("/healthz").ok
        assert "database" in list(events_of(response))[-1]["error"]["message"]
    record = eventually(lambda: accounts.reports.record(response.headers["request-id"]))
    assert (record["outcome"], record["status"], record["cost"]) == ("error", 503, "0.005")
