"""A real Ollama with a small model, through the official SDK."""

import anthropic
import pytest

from scripts.live_tools import MODEL, OLLAMA_WINDOW
from tests.support.server import Server
from tests.support.translation import assistant, tool, user

pytestmark = [pytest.mark.live, pytest.mark.parametrize("stream", [False, True])]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture(scope="module", params=[None, "ollama"], ids=["no kind", "ollama"])
def client(request, ollama_server, tmp_path_factory):
    settings = {"GATEWAY_BACKEND_URL": ollama_server, "GATEWAY_BACKEND_KIND": request.param}
    with Server(tmp_path_factory.mktemp("live"), **settings).running() as server:
        yield server.anthropic()


@pytest.fixture
def ask(client, stream):
    def ask(*messages, **fields):
        fields |= {"model": MODEL, "max_tokens": 60, "messages": messages}
        fields["extra_body"] = {"temperature": 0}
        if not stream:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as events:
            return events.get_final_message()

    return ask


def test_text(ask):
    assert "Paris" in ask(user("What is the capital of France?")).content[0].text


def test_a_tool_call(ask):
    forecast = tool(description="The weather in a city", input_schema=CITY)
    message = ask(user("What is the weather in Oslo?"), tools=[forecast])
    assert (message.stop_reason, message.content[-1].input) == ("tool_use", {"city": "Oslo"})


def test_a_prompt_that_is_tried_first_is_answered(ask):
    assert ask(user("approximately " * (OLLAMA_WINDOW // 10))).usage.input_tokens > OLLAMA_WINDOW // 10


@pytest.mark.parametrize(
    "messages",
    [
        [user("the " * OLLAMA_WINDOW), assistant("Noted."), user("What did I say first?")],
        [user("the " * (OLLAMA_WINDOW + 200))],
        [user("zq xj " * (OLLAMA_WINDOW // 4 + 10))],
    ],
    ids=["it would drop a message", "it would cut a message", "the estimate is too low"],
)
def test_a_prompt_larger_than_the_window_is_refused(ask, messages):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        ask(*messages)
