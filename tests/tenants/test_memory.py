"""Whatever clients and back ends do, one worker stays under 400 MiB."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gateway import jsontext
from tests.support.backend import Answers, Says, call, chunk, refuses
from tests.support.server import KEY, events_of, eventually
from tests.support.translation import assistant, message_in, tool_use, user

MIB, LIMIT = 2**20, 400
NEVER = threading.Event()
PROSE = "The tide turns at noon, and the boats come in together. "


def prose(mib):
    return PROSE * int(mib * MIB / len(PROSE))


def body_of(*content, **fields):
    return json.dumps({"max_tokens": 100, "messages": [user(*content)]} | fields, ensure_ascii=False).encode()


def post(gateway, body, path="/v1/messages", key=KEY, **options):
    return requests.post(gateway.url + path, body, headers={"x-api-key": key}, timeout=100, **options)


def test_refused_and_failed_requests_let_their_bodies_go(serve, backend, new_backend, peak_mib):
    gateway, text = serve(), prose(10)
    endings = [
        (Says("Hi"), body_of(text, max_tokens=-1), 400),
        (Says("Hi"), body_of(text, model="absent"), 404),
        (Says("Hi"), body_of(text)[:-2], 400),
        (refuses("No."), body_of(text), 400),
        (Says("Hi", end="cut"), body_of(text), 502),
    ]
    for backend.script, body, status in endings:
        for _ in range(4):
            assert post(gateway, body).status_code == status
            backend.seen.clear()
    assert peak_mib(gateway) < 220  # the worker, and one such request


def test_large_requests_take_turns(serve, backend, peak_mib):
    gateway, body = serve(), body_of(prose(31.9))
    backend.script = lambda body: backend.seen.clear() or Says("Hi")
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: post(gateway, body), range(6)))
    assert 200 in [response.status_code for response in responses]
    assert all(
        each.ok or (each.status_code, each.headers["x-should-retry"]) == (429, "true") for each in responses
    )
    assert peak_mib(gateway) < LIMIT


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions"])
def test_text_that_is_four_times_as_large_once_decoded(serve, path, peak_mib):
    gateway = serve(GATEWAY_BACKEND_MASK=1)
    assert post(gateway, body_of(prose(15) + "🙂 ana@example.com", prose(15) + "🙂"), path).ok
    assert peak_mib(gateway) < LIMIT


def test_the_prefix_cache_makes_room_for_a_large_request(serve, backend, peak_mib):
    gateway = serve(GATEWAY_BACKEND_MASK=1)
    backend.script = lambda body: backend.seen.clear() or Says("Hi")
    for number in range(16):
        turns = [user(f"{'.' * number}🙂 {prose(0.05)}"), assistant(tool_use(city=f"🙂 {prose(0.05)}"))] * 10
        for _ in range(3):
            assert post(gateway, body_of(messages=[*turns, user("Go on.")])).ok
    assert post(gateway, body_of(prose(15) + "🙂 ana@example.com", prose(15) + "🙂")).ok
    assert peak_mib(gateway) < LIMIT


def test_millions_of_tiny_values_are_refused_but_not_text_that_looks_like_them(serve, backend, peak_mib):
    gateway, many = serve(), b"{}," * (10 * MIB)
    for path, body in (
        ("/v1/chat/completions", b'{"messages":[%b{}]}' % many),
        ("/v1/messages", body_of("Hi", thinking="MANY").replace(b'"MANY"', b"[%b{}]" % many)),
    ):
        refused = post(gateway, body, path)
        assert (refused.status_code, "keys and values" in refused.text) == (413, True)
    assert post(gateway, body_of('{"a":[1,2],"b\\\\":3},' * (MIB // 2))).ok
    backend.script = Answers(200, b'{"choices":[%b{}]}' % many)
    assert "keys and values" in gateway.post().json()["error"]["message"]
    assert peak_mib(gateway) < LIMIT


def test_a_slow_upload_holds_a_slot_and_leaves_room_for_others(serve, key_of, open_request):
    gateway = serve(GATEWAY_CONCURRENCY=1)
    other = key_of(gateway, "other")
    eventually(lambda: open_request(gateway, length=32 * MIB) and gateway.post().status_code == 429)
    assert post(gateway, body_of(prose(1)), key=other).ok


def test_a_body_is_let_go_once_its_answer_has_begun(serve, backend, peak_mib):
    gateway, body = serve(GATEWAY_CONCURRENCY=20), body_of(prose(25), stream=True, tools=[{"name": "look"}])
    backend.script = lambda body: backend.seen.clear() or Says("First", NEVER)
    streams = [post(gateway, body, stream=True) for _ in range(8)]
    assert [stream.status_code for stream in streams] == [200] * 8
    assert peak_mib(gateway) < 260  # the worker, and one such request


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "step",
    [PROSE * 100, {"reasoning": PROSE * 100}, call("look", PROSE * 100)],
    ids=["text", "thinking", "call"],
)
def test_an_answer_that_runs_past_its_cap_is_cut(gateway, backend, step, stream):
    usage = {"prompt_tokens": 30, "completion_tokens": 10**8}
    backend.script = Says(*[step] * 50, *[NEVER] * stream, usage=usage)
    response = gateway.post(stream=stream, max_tokens=100)
    assert (message_in(response.content)["stop_reason"], len(response.content) < 20_000) == (
        "max_tokens",
        True,
    )
    assert gateway.record_of(response)["output_tokens"] == 1200
    assert not stream or backend.hung_up.wait(20)


def test_one_event_or_whole_answer_may_have_32_mib(gateway, backend):
    backend.script = Says(" " * (33 * MIB))
    for stream in (False, True):
        assert "more than 32 MiB" in gateway.post(stream=stream).text


@pytest.mark.parametrize("empty", [{}, {"content": ""}, {"role": "assistant"}, call(None, "")], ids=str)
def test_empty_deltas_do_not_end_a_silence(serve, backend, empty):
    class Pause(threading.Event):
        def wait(self, timeout):
            return not super().wait(0.05)

    backend.script = Says("Hel", *[chunk(empty), Pause()] * 200, "lo")
    *_, last = events_of(serve(GATEWAY_SILENCE_TIMEOUT=0.5).post(stream=True))
    assert last["error"] == {"type": "timeout_error", "message": "The back end fell silent."}


@pytest.mark.parametrize("unit", [b"{},", b"[0],", b"0," + b" " * 5], ids=len)
def test_no_rhythm_of_values_slips_past_the_count(unit):
    random.seed(1)
    body = b"[%b0]" % (unit * 1_300_000)
    assert all(jsontext.count_elements(body) > jsontext.MOST_ELEMENTS for _ in range(12))
