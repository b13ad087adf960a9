"""Telling a back end's kind, and Ollama's silent truncation."""

import threading
import time

import pytest

from gateway.config import load_settings
from gateway.routing.catalogue import Catalogue
from gateway.routing.discovery import learn
from gateway.routing.upstream import Upstream
from tests.support.backend import Answers, Says
from tests.support.translation import PICTURE, assistant, result, tool, tool_use, user

WINDOW = 1024


def configured(**given):
    return load_settings({"backends": {"b": given}}, {}).backends["b"]


def test_a_kind_is_told_by_its_host():
    assert configured(url="https://mine.openai.azure.com/openai/v1").profile.kind == "azure"
    assert configured(url="https://notopenrouter.ai/v1").profile.kind == "generic"
    assert configured(url="https://openrouter.ai/api/v1", kind="generic").profile.kind == "generic"


@pytest.mark.parametrize("owner", ["vllm", "sglang", "llamacpp"])
def test_a_kind_is_told_by_its_list_and_keeps_the_operators_settings(backend, owner):
    backend.models[0]["owned_by"] = owner
    upstream = Upstream(configured(url=backend.url, mask=True, profile={"top_k": False}))
    learn(upstream)
    found = upstream.backend
    assert (found.profile.kind, found.profile.top_k, found.mask) == (owner, False, True)


@pytest.mark.parametrize("listed", ["small:latest", "models/small"])
def test_a_model_is_found_by_its_short_id(backend, listed):
    backend.models = [{"id": "other"}, {"id": listed, "context_length": 9}]
    catalogue = Catalogue(load_settings({"backends": {"b": {"url": backend.url}}}, {}))
    for id in ("small", "small@b"):
        assert catalogue.resolve(id).backends == {"b": listed}
    assert catalogue.upstreams["b"].window("small") == 9


@pytest.fixture
def ollama(backend):
    """It tells its window once the model is loaded, and takes a word for a token."""

    def chat(body):
        backend.pages["/api/ps"] = Answers(
            200, {"models": [{"name": "small:latest", "context_length": WINDOW}]}
        )
        words = sum(len(message["content"].split()) for message in body["messages"])
        if words > WINDOW and body["truncate"] is False:
            return Answers(400, {"error": "the input length exceeds the context length"})
        return Answers(200, {"done": True})

    backend.models = [{"id": "small:latest", "owned_by": "someone"}]
    backend.pages["/api/ps"], backend.routes["/api/chat"] = Answers(200, {"models": []}), chat
    return backend


def test_ollama_is_asked_whether_a_long_prompt_fits(serve, ollama):
    listing, slow = Answers(200, {"data": ollama.models}), threading.Event()
    ollama.pages["/v1/models"] = lambda: slow.wait(0.5) or listing  # the request comes before the list
    gateway = serve(GATEWAY_MODEL="small")
    refused = gateway.post(messages=[user("a " * (WINDOW + 1))]).json()["error"]["message"]
    assert f"> {WINDOW} maximum" in refused
    assert [seen.path for seen in ollama.seen] == ["/api/chat"]

    history = [user("a " * 900), assistant(tool_use(city="Oslo")), user(result())]
    assert gateway.post(messages=history, tools=[tool()], max_tokens=32_000).ok
    trial, real = ollama.bodies[1:]
    assert trial["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"city": "Oslo"}
    assert trial["tools"] == real["tools"] and real["max_tokens"] < WINDOW - 900

    assert gateway.post().ok
    assert len(ollama.seen) == 4  # a short one needs no trial


def test_the_trial_waits_for_a_place_at_the_back_end(serve, ollama):
    settings = f'queue_timeout = 1\n[backends.b]\nurl = "{ollama.url}"\nconcurrency = 1'
    gateway, ollama.script = serve(settings, GATEWAY_MODEL="small"), Says("First", threading.Event())
    with gateway.post(stream=True):
        assert not gateway.post(messages=[user("a " * 900)]).ok
    assert [seen.path for seen in ollama.seen] == ["/v1/chat/completions"]


def test_truncation_by_a_server_that_cannot_be_asked(serve, backend):
    long = [user("the " * 10_000)]
    gateway = serve(GATEWAY_BACKEND_KIND="ollama")
    backend.script = Says("Hi", usage={"prompt_tokens": 4096, "completion_tokens": 1})
    assert "tokens > 4096 maximum" in gateway.post(messages=long).json()["error"]["message"]
    backend.script = Says("Hi", usage={"prompt_tokens": 300, "completion_tokens": 1})
    assert gateway.post(messages=[user("See", *[PICTURE] * 4)]).ok

    backend.seen.clear()
    known = serve(f'[backends.o]\nurl = "{backend.url}"\nkind = "ollama"\n[models.small]\nwindow = 4096')
    assert "tokens > 4096 maximum" in known.post(messages=long).json()["error"]["message"]
    assert not backend.seen


def test_one_organisations_failures_do_not_count_for_others():
    endpoint = Upstream(configured(url="http://localhost/v1")).endpoints[0]
    endpoint.failed("a")
    now = time.monotonic()
    assert [endpoint.recent_failures(now, name) for name in "abc"] == [1, 0, 0]
    endpoint.failed("b")
    assert [endpoint.recent_failures(now, name) for name in "abc"] == [2, 2, 2]
