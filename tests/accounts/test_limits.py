"""Keys, limits and credit, through real servers on each database."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.accounts import clock
from gateway.accounts.reports import Scope
from tests.support.backend import Says
from tests.support.server import eventually


def race(servers, backend, key, count, **fields):
    """Statuses of simultaneous requests. The back end answers once each is either there or refused."""
    backend.seen.clear()
    backend.script = Says("Hi", before=(answer := threading.Event()))
    with ThreadPoolExecutor(count) as clients:
        sent = [clients.submit(servers[at % len(servers)].post, key=key, **fields) for at in range(count)]
        try:
            eventually(lambda: sum(each.done() for each in sent) + len(backend.seen) == count)
        finally:
            answer.set()
    return [each.result() for each in sent]


def statuses(responses):
    return Counter(response.status_code for response in responses)


@pytest.mark.parametrize(("instances", "workers"), [(1, 1), (1, 3), (2, 2)])
def test_forty_at_once_admit_exactly_eight(priced, backend, accounts, new_key, instances, workers):
    servers = [priced(WEB_CONCURRENCY=workers) for _ in range(instances)]
    eventually(lambda: len(accounts.reports.backend_states()) == instances * workers)
    key = new_key(requests_per_minute=17)  # the refused ones must use none of these
    for _ in range(2):
        responses = race(servers, backend, key, 40)
        assert statuses(responses) == {200: 8, 429: 32}
    refused = next(response for response in responses if not response.ok)
    assert not [name for name in refused.headers if "ratelimit" in name or name == "retry-after"]


def test_a_race_for_the_last_credit(priced, backend, accounts, new_key):
    servers = [priced(WEB_CONCURRENCY=workers, GATEWAY_QUEUE_TIMEOUT=0) for workers in (2, 1)]
    key = new_key(credit="0.015", concurrency=50)
    assert statuses(race(servers, backend, key, 20, max_tokens=5)) == {200: 3, 429: 17}
    assert accounts.reports.organisation("acme")["balance"] == "0.00"
    assert [entry["amount"] for entry in accounts.reports.ledger("acme")] == ["-0.005"] * 3 + ["0.015"]
    refused = servers[0].post(key=key)
    assert (refused.json()["error"]["type"], refused.headers["x-should-retry"]) == ("billing_error", "false")
    assert servers[0].post(key=key, model="free").ok


def test_a_huge_max_tokens_is_lowered_to_what_the_credit_buys(priced, backend, new_key):
    gateway, key = priced(), new_key(credit="0.05")
    for asked, sent in ((128_000, 50), (None, 45)):
        response = gateway.post(key=key, max_tokens=asked)
        assert (backend.sent["max_tokens"], response.headers["X-Gateway-Left-Out"]) == (sent, "max_tokens")
    assert "X-Gateway-Left-Out" not in gateway.post(key=key, max_tokens=10).headers


def test_budgets_prices_and_model_lists(priced, backend, admin, new_key):
    gateway = priced()
    ten_tokens = {"monthly_budget": "0.01"}
    for key in (new_key("a", **ten_tokens), new_key("b", key=ten_tokens)):
        assert gateway.post(key=key, model="unpriced").status_code == 403
        assert [gateway.post(key=key).status_code for _ in range(3)] == [200, 200, 402]
    assert gateway.post(key=admin.create_key("b")["key"], model="unpriced").ok

    listed = new_key("c", key={"models": ["d*"]})
    assert gateway.post(key=listed).status_code == 403
    assert [model.id for model in gateway.anthropic(listed).models.list()] == ["dear"]
    backend.script = Says(
        "Hi", usage={"prompt_tokens": 30, "completion_tokens": 5, "prompt_cache_hit_tokens": 20}
    )
    assert gateway.record_of(gateway.post(key=listed, model="dear"), listed)["cost"] == "0.0062"


def test_per_minute_limits_cover_both_dialects_and_all_instances(priced, new_key):
    first, second = priced(), priced()
    key = new_key("a", requests_per_minute=2)
    assert first.post(key=key).headers["anthropic-ratelimit-requests-remaining"] == "1"
    assert second.post("/v1/chat/completions", key=key).ok
    refused = first.post(key=key)
    assert (refused.status_code, refused.headers["anthropic-ratelimit-requests-remaining"]) == (429, "0")
    assert 0 < int(refused.headers["retry-after"]) <= 30

    key = new_key("b", tokens_per_minute=20)
    assert first.post(key=key).headers["anthropic-ratelimit-tokens-limit"] == "20"
    assert "20 tokens a minute" in second.post(key=key).json()["error"]["message"]


def test_revoked_expired_and_suspended(priced, admin, new_key):
    gateway = priced(WEB_CONCURRENCY=2)
    revoked, suspended = new_key("a"), new_key("b")
    assert all(gateway.post(key=key).ok for key in (revoked, suspended) * 3)
    expired = new_key("c", key={"expires": clock.iso(clock.now() + 2000)})
    admin.revoke_key(revoked)
    admin.update_organisation("b", suspended=True)
    for key, why in ((revoked, "revoked"), (suspended, "suspended"), (expired, "expired")):
        eventually(lambda key=key, why=why: why in gateway.post(key=key).text)
    assert gateway.post(key=expired).status_code == 403
    assert gateway.post(headers={"authorization": f"Bearer {expired}"}).ok
    admin.update_organisation("b", suspended=False)
    eventually(lambda: gateway.post(key=suspended).ok)


def test_an_organisation_sees_only_its_own_usage(priced, accounts, new_key):
    gateway, own, other = priced(), new_key("a", credit=1), new_key("b")
    response = gateway.post(key=own)
    path = f"/v1/usage/{response.json()['id']}"
    assert (gateway.get(path, own).json()["cost"], gateway.get(path, other).status_code) == ("0.005", 404)
    usage = gateway.get("/v1/usage", own, by="day").json()
    assert (usage["organisation"]["balance"], [row["requests"] for row in usage["usage"]]) == ("0.995", [1])
    assert gateway.get("/v1/usage", other, by="organisation").json()["usage"] == []
    assert gateway.get("/v1/usage", own, since="yesterday").status_code == 400
    assert len(list(accounts.reports.records(Scope()))) == 1


@pytest.mark.parametrize(
    ("limit", "admitted"),
    [({"concurrency": 2}, 2), ({"requests_per_minute": 3}, 3), ({"tokens_per_minute": 1}, 1)],
)
def test_a_keys_own_limit_is_exact_over_three_workers(
    priced, backend, accounts, admin, new_key, limit, admitted
):
    gateway, script = priced(WEB_CONCURRENCY=3), new_key(key=limit, concurrency=50)
    eventually(lambda: len(accounts.reports.backend_states()) == 3)
    responses = race([gateway], backend, script, 20)
    assert statuses(responses) == {200: admitted, 429: 20 - admitted}
    assert all("This key" in response.text for response in responses if not response.ok)
    assert statuses(race([gateway], backend, admin.create_key("acme")["key"], 6)) == {200: 6}
    assert {key["in_flight"] for key in admin.list_keys()} == {0}


def test_parallel_requests_share_the_credit_and_cannot_overspend_it(priced, backend, admin, new_key):
    gateway = priced(WEB_CONCURRENCY=2, GATEWAY_QUEUE_TIMEOUT=0)
    key = new_key(credit=70, concurrency=50)  # 70,000 tokens
    responses = race([gateway], backend, key, 12, max_tokens=32_000)
    caps = sorted((seen.body["max_tokens"] for seen in backend.seen), reverse=True)
    assert caps == [32_000, 32_000, 4096]
    assert statuses(responses) == {200: 3, 429: 9}
    assert {each.headers["retry-after"] for each in responses if not each.ok} == {"1"}

    admin.add_credit("acme", "-39.985")  # 30,000 tokens, which is less than one worst case
    race([gateway], backend, key, 12, max_tokens=32_000)
    assert sorted((seen.body["max_tokens"] for seen in backend.seen), reverse=True) == [15_000, 7500, 4096]


def test_a_revoked_key_is_refused_at_once_and_a_rotated_one_keeps_its_id(priced, admin, new_key):
    gateway, old = priced(), new_key()
    before = gateway.record_of(gateway.post(key=old), old)
    rotated = admin.rotate_key(old)
    assert gateway.record_of(gateway.post(key=rotated["key"]), rotated["key"])["key_id"] == before["key_id"]
    eventually(lambda: gateway.post(key=old).status_code == 401)
    assert gateway.post(key=rotated["key"]).ok
    admin.revoke_key(rotated["id"])
    assert gateway.post(key=rotated["key"]).status_code == 403


def test_a_renamed_organisation_keeps_everything_and_frees_its_name(priced, backend, admin, new_key):
    gateway, first = priced(), new_key(credit=1)
    backend.script = Says("Hi", go_on := threading.Event())
    running = gateway.post(key=first, stream=True)
    admin.update_organisation("acme", name="Acme Ltd")
    second = new_key(credit=2)
    go_on.set()
    assert "message_stop" in running.text
    assert gateway.post(key=first).ok and gateway.post(key=second).ok

    def seen_by(key):
        usage = gateway.get("/v1/usage", key).json()
        return usage["organisation"]["name"], usage["organisation"]["balance"], usage["total"]["requests"]

    assert (seen_by(first), seen_by(second)) == (("Acme Ltd", "0.99", 2), ("acme", "1.995", 1))
    assert gateway.record_of(running, first)["organisation"] == "Acme Ltd"
    assert gateway.record_of(running, second)["error"]["type"] == "not_found_error"
    assert {row["organisation"]: row["requests"] for row in admin.usage()} == {"Acme Ltd": 2, "acme": 1}
