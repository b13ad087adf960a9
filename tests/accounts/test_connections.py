"""Nothing that callers ask for, and no slow worker, may keep others from the database."""

import contextlib
import http.client
import os
import re
import select
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import requests

from tests.support.server import eventually, free_port

ADMIN_SECRET = "an admin secret for tests"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def send():
    """Sends a request without waiting for its answer."""
    with contextlib.ExitStack() as stack:

        def send(gateway, path, headers, body=None):
            connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)
            stack.callback(connection.close)
            connection.request("POST" if body else "GET", path, body, headers)
            return connection

        yield send


def key_of(gateway, name):
    gateway.cli("orgs", "create", name)
    return gateway.cli("keys", "create", name)


def waiting_for_locks(url):
    with psycopg.connect(url) as observer:
        query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        return observer.execute(query).fetchone()[0]


def answered(connections):
    return len(select.select([connection.sock for connection in connections], [], [], 0)[0])


def test_reports_take_turns_by_organisation_and_leave_admission_alone(serve, url, send):
    gateway = serve(DATABASE_URL=url)
    noisy, calm = key_of(gateway, "noisy"), key_of(gateway, "calm")
    with psycopg.connect(url) as database:
        database.execute(
            "INSERT INTO gateway_hourly SELECT 0, 'noisy', n::text, 'small', 1, 1, 1, 1, 1, 1, 1, 1 "
            "FROM generate_series(1, 150000) n"
        )
    flood = [send(gateway, "/v1/usage?since=1970-01-01", {"x-api-key": noisy}) for _ in range(90)]
    eventually(lambda: answered(flood))
    assert gateway.post(key=calm).status_code == gateway.get("/v1/usage", calm).status_code == 200
    assert answered(flood) < 10


def test_a_new_key_gets_in_during_a_flood_of_wrong_ones(serve, url, send):
    gateway = serve(DATABASE_URL=url)
    key = key_of(gateway, "acme")
    with psycopg.connect(url) as slow:
        slow.execute("LOCK TABLE gateway_keys")
        flood = [send(gateway, "/v1/models", {"x-api-key": f"sk-gw-{n:048x}"}) for n in range(700)]
        probes = [send(gateway, "/readyz", {}) for _ in range(150)]
        good = send(gateway, "/v1/models", {"x-api-key": key})
        assert gateway.get("/healthz").ok
        assert eventually(lambda: waiting_for_locks(url)) == 1
    assert {connection.getresponse().status for connection in (good, *probes)} == {200}
    assert {connection.getresponse().status for connection in flood} == {401}


def test_a_flood_of_sign_ins_holds_one_connection_and_soon_stops_writing(serve, url, send):
    gateway = serve(DATABASE_URL=url, GATEWAY_ADMIN_SECRET=ADMIN_SECRET)
    key, page = key_of(gateway, "acme"), requests.get(f"{gateway.url}/admin/sign-in")
    form = "secret=wrong&token=" + re.search(r'name="token" value="(.+?)"', page.text)[1]
    headers = {
        "cookie": page.headers["set-cookie"].partition(";")[0],
        "content-type": "application/x-www-form-urlencoded",
    }
    with psycopg.connect(url) as slow:
        slow.execute("LOCK TABLE gateway_tallies")
        flood = [send(gateway, "/admin/sign-in", headers, form) for _ in range(30)]
        eventually(lambda: waiting_for_locks(url))
        assert gateway.post(key=key).status_code == gateway.get("/v1/usage", key).status_code == 200
        assert (answered(flood), waiting_for_locks(url)) == (0, 1)
    assert {connection.getresponse().status for connection in flood} == {403, 429}
    assert {send(gateway, "/admin/sign-in", headers, form).getresponse().status for _ in range(50)} == {429}
    with psycopg.connect(url) as database:
        assert database.execute("SELECT max(count) FROM gateway_tallies").fetchone()[0] < 50


def test_a_worker_that_gets_no_cpu_does_not_blame_the_database(serve, url, send):
    gateway = serve(DATABASE_URL=url)
    key, [worker] = key_of(gateway, "acme"), gateway.worker_pids
    assert gateway.post().ok
    with psycopg.connect(url) as slow, ThreadPoolExecutor(1) as client:
        slow.execute("SELECT * FROM gateway_organisations FOR UPDATE")
        admitted = client.submit(gateway.post)
        eventually(lambda: waiting_for_locks(url) == 1)
        slow.execute("LOCK TABLE gateway_keys")
        looked_up = send(gateway, "/v1/models", {"x-api-key": key})
        eventually(lambda: waiting_for_locks(url) == 2)
        os.kill(worker, signal.SIGSTOP)
        slow.commit()
        time.sleep(10.5)  # longer than any time limit on a request's way
        os.kill(worker, signal.SIGCONT)
        assert (admitted.result().status_code, looked_up.getresponse().status) == (200, 200)


def test_behind_pgbouncer_in_transaction_mode(serve, postgres, url):
    with postgres.pgbouncer(url) as pooled:
        gateway = serve(DATABASE_URL=pooled, WEB_CONCURRENCY=2, GATEWAY_CONCURRENCY=20)
        key = key_of(gateway, "acme")
        with ThreadPoolExecutor(6) as clients:
            responses = list(clients.map(lambda _: gateway.post(key=key), range(60)))
            responses += clients.map(lambda _: gateway.get("/v1/usage", key), range(20))
        assert {response.status_code for response in responses} == {200}
        assert responses[-1].json()["total"]["requests"] == 60
        # Other users of the pool get its sessions as they were.
        with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as other:
            query = "SELECT current_setting('lock_timeout'), (SELECT count(*) FROM pg_prepared_statements)"
            assert {other.execute(query).fetchone() for _ in range(6)} == {("0", 0)}


def test_a_frozen_database_gives_503_under_threaded_workers(serve, postgres, url, tmp_path):
    port = free_port()
    (tmp_path / "empty.py").touch()
    options = (
        f"-c {tmp_path}/empty.py -k gthread --threads 8 -b 127.0.0.1:{port} --no-control-socket wsgi:app"
    )
    gateway = serve(command=[sys.executable, "-m", "gunicorn", *options.split()], PORT=port, DATABASE_URL=url)
    key = key_of(gateway, "acme")
    assert gateway.post().ok
    with ThreadPoolExecutor(
        3
    ) as clients:  # opens the pool's connections; only a new one has a time-out of its own
        assert all(clients.map(lambda _: gateway.get("/v1/usage").ok, range(30)))
    with ThreadPoolExecutor(3) as clients, postgres.frozen():
        asked = clients.submit(gateway.post), clients.submit(gateway.post, key=key)
        assert [each.result(30).status_code for each in (*asked, clients.submit(gateway.get, "/readyz"))] == [
            503
        ] * 3
    eventually(lambda: gateway.post(key=key).ok)
