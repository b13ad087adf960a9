"""A real llama.cpp server with a small model, through the official SDK."""

import json

import anthropic
import pytest

from scripts.live_tools import MODEL
from tests.support.server import Server
from tests.support.translation import assistant, tool, user

pytestmark = [pytest.mark.live, pytest.mark.parametrize("stream", [False, True])]

CAPITAL = [user("What is the capital of France?")]
SHORT_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def client(llama_server, tmp_path_factory):
    server = Server(
        tmp_path_factory.mktemp("live"), GATEWAY_BACKEND_URL=llama_server, GATEWAY_BACKEND_KIND="llamacpp"
    )
    with server.running():
        yield server.anthropic()


@pytest.fixture
def ask(client, stream):
    def ask(messages=CAPITAL, **fields):
        fields = {
            "model": MODEL,
            "max_tokens": 80,
            "messages": messages,
            "extra_body": {"temperature": 0},
        } | fields
        if not stream:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as events:
            return events.get_final_message()

    return ask


def test_text(ask):
    assert "Paris" in ask().content[0].text


def test_a_stop_sequence(ask):
    whole, stopped = ask().content[0].text, ask(stop_sequences=["Paris"])
    assert (stopped.content[0].text, stopped.stop_sequence) == (whole.partition("Paris")[0], "Paris")


def test_a_prefill(ask):
    assert ask([*CAPITAL, assistant("The capital of France is")]).content[0].text.startswith(" Paris")


def test_a_forced_tool(ask):
    tools = [tool("clock"), tool(input_schema=SHORT_CITY)]
    message = ask(
        [user("Tell me a story about Oslo.")], tools=tools, tool_choice={"type": "tool", "name": "forecast"}
    )
    assert (message.stop_reason, message.content[-1].name, [*message.content[-1].input]) == (
        "tool_use",
        "forecast",
        ["city"],
    )


def test_structured_output(ask):
    message = ask(output_config={"format": {"type": "json_schema", "schema": SHORT_CITY}})
    assert [*json.loads(message.content[0].text)] == ["city"]


def test_overflow(ask):
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 50\d\d tokens > 4096 maximum"):
        ask([user("the " * 5000)])


def test_the_count_is_exact(client, ask):
    request = {"messages": [user("안녕, olá! " * 9)], "system": "Be brief.", "tools": [tool()]}
    usage = ask(max_tokens=1, **request).usage
    counted = client.messages.count_tokens(model=MODEL, **request)
    assert counted.input_tokens == usage.input_tokens + usage.cache_read_input_tokens
