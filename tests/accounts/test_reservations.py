"""What a request reserves apart from its prompt: its cap, and the provider's own searches."""

import contextlib
import threading

import pytest

from tests.support.anthropic_backend import FakeAnthropic
from tests.support.backend import Says, refuses
from tests.support.responses import Responds, message, serve_responses
from tests.support.server import eventually

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def claude():
    with contextlib.closing(FakeAnthropic()) as fake:
        yield fake


@pytest.fixture
def gateway(serve, backend, claude, database_url):
    """A search costs 0.01, and a token of output 0.0001."""
    config = f"""
        backends.anthropic = {{url = "{claude.url}", kind = "anthropic", key = "sk-ant-operator"}}
        backends.openai = {{url = "{backend.url}", kind = "openai", key = "key"}}
        backends.chat.url = "{backend.url}"
        models.claude = {{backends = "anthropic", price = {{input = 0, output = 100, search = 10}}}}
        models.gpt = {{backends = "openai", price = {{input = 0, output = 100, search = 10}}}}
        models.chat = {{backends = "chat", fallbacks = ["claude"], price = {{input = 0, output = 100}}}}
    """
    return serve(config, DATABASE_URL=database_url)


def test_a_cap_of_zero_reserves_one_token(gateway, backend, admin, new_key):
    key, backend.script = new_key(credit=10), Says("A", before=(answer := threading.Event()))
    fields = {"key": key, "model": "chat", "max_tokens": 0, "cache_control": {"type": "ephemeral"}}
    (asking := threading.Thread(target=gateway.post, kwargs=fields)).start()
    eventually(lambda: backend.seen)
    reserved = admin.organisation("acme")["reserved"]
    answer.set()
    asking.join()
    assert reserved == "0.0001"


def test_a_providers_searches_are_reserved_and_bounded(gateway, claude, backend, admin, new_key):
    def ask(model="claude", **limit):
        tools = [SEARCH | limit, {"name": "clock", "input_schema": {"type": "object"}}]
        return gateway.post(key=key, model=model, tools=tools, max_tokens=1000)

    key, backend.script = new_key(credit="0.05"), refuses("Broken.", 500)
    for refused in (ask(), ask(max_uses=5), ask("chat")):  # the last falls back to Anthropic
        assert (refused.status_code, "too low for the searches" in refused.text) == (402, True)
    assert not claude.seen
    assert ask(max_uses=4).ok
    assert (claude.sent["tools"][0]["max_uses"], claude.sent["max_tokens"]) == (4, 100)

    admin.add_credit("acme", "0.1")
    assert ask().ok and claude.sent["tools"][0]["max_uses"] == 10 and claude.sent["max_tokens"] < 1000
    assert admin.organisation("acme")["reserved"] == "0.00"
    assert gateway.post(model="claude", tools=[SEARCH]).ok and claude.sent["tools"] == [SEARCH]  # no credit


def test_so_are_those_of_a_responses_back_end(gateway, backend, admin, new_key):
    def ask(**fields):
        return gateway.post(
            "/v1/responses", key, model="gpt", input="Hi", tools=[{"type": "web_search"}], **fields
        )

    key = new_key(credit="0.05")
    serve_responses(backend, Responds(message("Hello.")))
    assert ask().status_code == 402
    assert ask(max_tool_calls=2).ok and backend.sent["max_tool_calls"] == 2
    admin.add_credit("acme", 10)
    assert ask().ok and backend.sent["max_tool_calls"] == 10
