import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.backend import Says, refuses
from tests.support.server import KEY, eventually, free_port

TOKEN = "a-token-for-prometheus"


def scrape(server):
    """Returns a function that sums the samples with a name and some labels."""
    response = requests.get(f"{server.url}/metrics", headers={"authorization": f"Bearer {TOKEN}"})
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [
        sample for family in text_string_to_metric_families(response.text) for sample in family.samples
    ]
    return lambda name, **labels: sum(
        s.value for s in samples if s.name == f"gateway_{name}" and labels.items() <= s.labels.items()
    )


def test_there_are_no_metrics_until_a_token_is_set(gateway):
    assert requests.get(f"{gateway.url}/metrics", headers={"authorization": "Bearer "}).status_code == 404


def test_only_the_token_opens_the_metrics(serve):
    server = serve(GATEWAY_METRICS_TOKEN=TOKEN)
    for offered in ("", "Bearer ", f"Bearer {KEY}", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}"):
        refusal = requests.get(f"{server.url}/metrics", headers={"authorization": offered})
        assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
    assert scrape(server)("refusals_total", reason="authentication", status="401") == 6


def test_a_renamed_organisation_has_one_label_in_all_metrics(serve):
    server = serve(GATEWAY_METRICS_TOKEN=TOKEN)
    server.cli("orgs", "create", "acme")
    key = server.cli("keys", "create", "acme")
    server.cli("orgs", "rename", "acme", "Acme Ltd")
    assert server.post(key=key).ok
    scraped = requests.get(f"{server.url}/metrics", headers={"authorization": f"Bearer {TOKEN}"}).text
    assert 'gateway_requests_in_flight{organisation="acme"}' in scraped
    assert "Acme Ltd" not in scraped


def test_every_worker_answers_for_all_three(serve, backend, database_url):
    config = f"""
        [backends.main]
        url = "{backend.url}"
        [backends.gone]
        url = "http://127.0.0.1:{free_port()}/v1"
        [models.small]
        backends = ["main"]
        price = {{ input = 1000, cached_input = 100, output = 2000 }}
    """
    server = serve(config, GATEWAY_METRICS_TOKEN=TOKEN, WEB_CONCURRENCY=3, DATABASE_URL=database_url)
    eventually(lambda: scrape(server)("backend_workers", backend="gone", state="unreachable") == 3)
    eventually(lambda: scrape(server)("backend_up", backend="main") == 1)

    release = threading.Event()
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}
    backend.script = Says("Hello.", usage=usage, before=release)
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: server.post().status_code, range(8))
        try:
            eventually(lambda: scrape(server)("requests_in_flight", organisation="default") == 8)
            assert server.post().status_code == 429
        finally:
            release.set()
        assert list(replies) == [200] * 8
    backend.script = refuses("No.")
    assert server.post().status_code == 400

    eventually(lambda: scrape(server)("requests_total") == 9 and scrape(server)("refusals_total") == 1)
    for _ in range(9):  # each on a new connection, for any worker to take
        value = scrape(server)
        assert (
            value("requests_total", organisation="default", model="small", backend="main", outcome="ok") == 8
        )
        assert value("requests_total", outcome="error") == 1
        assert [value("tokens_total", kind=kind) for kind in ("input", "cached", "output")] == [80, 160, 40]
        assert value("cost_total") == pytest.approx(8 * 0.022)
        assert value("refusals_total", reason="concurrency", status="429") == 1
        assert value("first_token_seconds_bucket", le="60.0") == value("first_token_seconds_count") == 8
        assert value("first_token_seconds_sum", model="small") > 0
        assert value("requests_in_flight") == value("backend_up", backend="gone") == 0
