"""Several back ends, keys and models."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.backend import Answers, Says, refuses, sse
from tests.support.server import events_of, eventually
from tests.support.translation import assistant, user


def config(*backends, more=""):
    names = [f"b{number}" for number in range(len(backends))]
    tables = (f'[backends.{name}]\nurl = "{each.url}"\n' for name, each in zip(names, backends, strict=True))
    return f"limits.concurrency = 100\n{''.join(tables)}[models.small]\nbackends = {names}\n{more}"


def turns(topic, count):
    return [user(topic), *[assistant("Yes"), user("And?")] * count]


@pytest.fixture
def pair(new_backend):
    return new_backend(), new_backend()


def test_conversations_spread_out_and_each_stays_put_on_every_worker(serve, pair):
    gateway = serve(config(*pair), WEB_CONCURRENCY=2)
    homes = [
        {
            gateway.post(messages=turns(f"Topic {topic}", count)).headers["X-Gateway-Backend"]
            for count in range(3)
        }
        for topic in range(24)
    ]
    assert {len(home) for home in homes} == {1}
    assert set.union(*homes) == {"b0", "b1"}


def test_new_conversations_avoid_a_busy_back_end_and_old_ones_stay(serve, pair):
    gateway = serve(config(*pair))
    session = {"X-Claude-Code-Session-Id": "s"}
    home = gateway.post(headers=session).headers["X-Gateway-Backend"]
    pair[int(home[1])].script = lambda body: Says("a", *[threading.Event()] * bool(body.get("stream")))
    with gateway.post(stream=True, model=f"small@{home}"):
        for topic in "abcdef":
            assert gateway.post(messages=turns(topic, 0)).headers["X-Gateway-Backend"] != home
        assert (
            gateway.post(headers=session, messages=turns("Compacted", 0)).headers["X-Gateway-Backend"] == home
        )
    assert all(
        gateway.post(messages=turns(topic, 1)).headers["X-Gateway-Backend"] != home for topic in "abcdef"
    )


def test_one_failure_moves_no_other_conversation_but_three_do(serve, pair):
    gateway = serve(config(*pair))

    def served_by(**fields):
        return gateway.post(**{"messages": turns("Mine", 1)} | fields).headers.get("X-Gateway-Backend")

    home = served_by()
    pair[int(home[1])].script = lambda body: Answers(500, b"") if "system" in str(body) else Says("Hi")
    for failures, stays in ((1, True), (3, False)):
        assert [served_by(model=f"small@{home}", system="Choke") for _ in range(failures)] == [
            None
        ] * failures
        assert (served_by() == home) is stays


def test_several_keys_share_the_load_and_a_limited_one_is_passed_over(serve, backend):
    gateway = serve(f'[backends.b]\nurl = "{backend.url}"\nkey = ["one", "two"]\nheaders.X-Team = "a"')
    assert all(gateway.post(messages=turns(str(topic), 0)).ok for topic in range(24))
    assert {seen.headers["authorization"] for seen in backend.seen} == {"Bearer one", "Bearer two"}
    assert backend.seen[0].headers["x-team"] == "a"
    backend.script = lambda _: (
        refuses("No", 429) if "one" in backend.seen[-1].headers["authorization"] else Says("Hi")
    )
    assert all(gateway.post(messages=turns(str(topic), 0)).ok for topic in range(8))


@pytest.fixture
def with_fallback(serve, pair):
    """The model `small` is on the first back end, and its fallback on the second."""
    written = config(*pair).replace("['b0', 'b1']", "'b0'\nfallbacks = 'spare'")
    return serve(
        written + "[models.spare]\nbackends = 'b1'\nname = 'their-name'", GATEWAY_FIRST_TOKEN_TIMEOUT=1
    )


def test_a_back_ends_own_failure_falls_back(with_fallback, pair):
    for failure in (
        Answers(500, b""),
        refuses("Who?", 401),
        refuses("Later", 429),
        Says(sse({"error": "died"})),
        Says(finish=None, end="cut"),
        Says(before=threading.Event()),
    ):
        pair[0].script = failure
        response = with_fallback.post(stream=True)
        assert next(events_of(response))["message"]["model"] == "small"
        assert (response.headers["X-Gateway-Model"], pair[1].sent["model"]) == ("spare", "their-name")
    assert (len(pair[0].seen), len(pair[1].seen)) == (8, 6)  # the first and the fourth may pass


def test_no_fallback_for_a_clients_mistake_a_pinned_back_end_or_after_content(with_fallback, pair):
    pair[0].script = refuses("No moon.")
    assert with_fallback.post().status_code == 400
    pair[0].script = Answers(500, b"")
    assert with_fallback.post(model="small@b0").status_code == 502
    pair[0].script = Says("Par", go_on := threading.Event(), finish=None, end="cut")
    response = with_fallback.post(stream=True)
    go_on.set()
    assert list(events_of(response))[-1]["type"] == "error"
    assert not pair[1].seen


def test_an_unreachable_back_end_is_rested_and_tried_again(serve, new_backend):
    backend = new_backend()
    gateway = serve(config(backend))
    assert gateway.post().ok
    backend.close()
    first, second = gateway.post(), gateway.post()
    assert (first.status_code, second.status_code, "retry-after" in second.headers) == (502, 503, True)
    assert "127.0.0.1" not in first.text
    assert gateway.get("/v1/usage").json()["total"]["requests"] == 1
    new_backend(port=backend.port)
    eventually(lambda: gateway.post().ok)


@pytest.mark.parametrize("default", ["fast", "small@b1"])
def test_the_default_model_may_be_an_alias_or_pinned(serve, pair, default):
    gateway = serve(config(*pair, more="[aliases]\nfast = 'small@b1'"), GATEWAY_MODEL=default)
    assert all(gateway.post(messages=turns(topic, 0)).ok for topic in "abcdef")
    assert (pair[0].seen, pair[1].sent["model"]) == ([], "small")


def test_an_error_body_that_never_comes_still_falls_back(with_fallback, pair):
    pair[0].script = Answers(500, b"", {"content-length": 10})
    assert with_fallback.post().headers["X-Gateway-Model"] == "spare"
    assert "Traceback" not in with_fallback.log


def test_a_back_end_that_dies_on_a_kept_connection_leaves_a_record(serve, new_backend):
    backend = new_backend()
    gateway = serve(config(backend))
    assert gateway.post().ok
    backend.script = lambda body: backend.close() or Says("Too late")
    assert gateway.record_of(gateway.post())["status"] == 502


def test_a_disabled_back_end_is_never_called(serve, backend):
    response = serve(f'[backends.b]\nurl = "{backend.url}"\nenabled = false\n[models.small]').post()
    assert (response.status_code, response.headers["x-should-retry"], backend.seen) == (503, "false", [])


@pytest.mark.parametrize("stream", [False, True])
def test_connections_are_kept_and_a_stale_one_never_reaches_the_client(serve, new_backend, stream):
    backend = new_backend()
    gateway = serve(config(backend))
    assert all(gateway.post(stream=stream).text for _ in range(20))
    assert len({seen.connection for seen in backend.seen}) < 10

    def close_kept_connections(body):
        if Counter(seen.connection for seen in backend.seen)[backend.seen[-1].connection] > 1:
            raise ConnectionError
        return Says("Hi")

    backend.script = close_kept_connections
    assert all("Hi" in gateway.post(stream=stream).text for _ in range(5))


def test_killing_one_of_two_back_ends_under_load_fails_nothing_that_had_no_content(serve, pair):
    gateway = serve(config(*pair))
    pair[0].script = Says(before=threading.Event())
    topics = itertools.count()

    def ask(stream):
        return gateway.post(stream=stream, messages=turns(str(next(topics)), 1)).text

    with ThreadPoolExecutor(12) as clients:
        answers = clients.map(ask, [False, True] * 60)
        eventually(lambda: len(pair[0].seen) >= 8)
        pair[0].close()
        assert all("end_turn" in answer for answer in answers)
    assert gateway.get("/v1/usage").json()["total"]["requests"] == 120
