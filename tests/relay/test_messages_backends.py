"""A real server between the official SDKs and Messages back ends."""

import contextlib
import json
import threading

import anthropic
import pytest

from tests.support.anthropic_backend import COUNTS, FakeAnthropic, Replies, block_events, error, event, signed
from tests.support.backend import FakeBackend, Says, call
from tests.support.server import HELLO, KEY, Server, events_of, eventually
from tests.support.translation import CITY, assistant, result, tool, tool_use, user

ADDRESS = "ana.lima@correio.com.br"
BUDGET = {"type": "enabled", "budget_tokens": 1024}
NO = {"supported": False}
LISTED = [{"id": f"filler-{number}"} for number in range(45)]
LISTED.append({"id": "old", "max_input_tokens": 200_000, "max_tokens": 64_000})
LISTED[-1]["capabilities"] = {"effort": NO, "thinking": {"types": {"adaptive": NO}}}
CONFIG = """
backends.anthropic = {{ url = "{0}", kind = "anthropic", key = "sk-ant-operator" }}
backends.other = {{ url = "{1}", api = "messages", key = "other-key" }}
backends.chat = {{ url = "{2}" }}
models.old.backends = "anthropic"
models.new.backends = "anthropic"
models.other.backends = "other"
models.chat.backends = "chat"
models.safe = {{ backends = "anthropic", fallbacks = ["other"] }}
[models.claude]
backends = "anthropic"
price = {{ input = 3, cached_input = 0.3, cache_write = 3.75, cache_write_1h = 6, output = 15, search = 10 }}
"""
each_way = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("messages")
    with contextlib.ExitStack() as stack:
        fakes = [
            stack.enter_context(contextlib.closing(each))
            for each in (FakeAnthropic(), FakeAnthropic("other"), FakeBackend())
        ]
        fakes[0].models = LISTED
        (folder / "gateway.toml").write_text(CONFIG.format(*(fake.url for fake in fakes)))
        server = stack.enter_context(Server(folder, GATEWAY_CONFIG=folder / "gateway.toml").running())
        eventually(lambda: server.get("/v1/models/old").json()["max_input_tokens"])
        yield server, *fakes


@pytest.fixture
def gateway(_running):
    for fake in _running[1:]:
        fake.reset()
    _running[1].models = LISTED
    return _running[0]


@pytest.fixture
def claude(_running, gateway):
    return _running[1]


@pytest.fixture
def other(_running, gateway):
    return _running[2]


@pytest.fixture
def chat(_running, gateway):
    return _running[3]


def create(gateway, stream, **fields):
    fields = {"model": "claude", "max_tokens": 2000} | fields
    if not stream:
        return gateway.anthropic().messages.create(**fields)
    with gateway.anthropic().messages.stream(**fields) as events:
        return events.get_final_message()


def writes_to_the_address(body):
    if len(body["messages"]) > 1:
        return Replies("Sent.")
    placeholder = body["messages"][0]["content"][0]["text"]
    return Replies(signed(f"Write to {placeholder}."), "Writing.", tool_use("toolu_1", city=placeholder))


@each_way
def test_the_anthropic_sdk_finishes_a_masked_tool_loop(gateway, claude, stream):
    claude.script, turns = writes_to_the_address, [user(ADDRESS)]
    fields = {"tools": [tool()], "thinking": BUDGET, "extra_headers": {"anthropic-beta": "new-2027-01-01"}}
    first = create(gateway, stream, messages=turns, **fields)
    assert (first.content[0].thinking, first.content[2].input) == (f"Write to {ADDRESS}.", {"city": ADDRESS})
    turns += [{"role": "assistant", "content": first.content}, user(result("toolu_1"))]
    assert create(gateway, stream, messages=turns, **fields).content[0].text == "Sent."
    assert len(claude.seen) == 2 and claude.sent["thinking"] == BUDGET
    headers = claude.seen[-1].headers
    assert (headers["x-api-key"], headers["anthropic-beta"]) == ("sk-ant-operator", "new-2027-01-01")
    assert KEY not in str(headers) and not any(b"correio" in seen.raw for seen in claude.seen)


@each_way
def test_the_openai_sdk_finishes_a_tool_loop_on_a_model_with_budgets(gateway, claude, stream):
    def complete():
        tools = [{"type": "function", "function": {"name": "forecast", "parameters": CITY}}]
        fields = {"model": "old", "messages": turns, "tools": tools, "reasoning_effort": "low"}
        if not stream:
            return gateway.openai().chat.completions.create(**fields).choices[0].message
        with gateway.openai().chat.completions.stream(**fields) as chunks:
            return chunks.get_final_completion().choices[0].message

    claude.script, turns = writes_to_the_address, [{"role": "user", "content": ADDRESS}]
    first = complete()
    assert json.loads(first.tool_calls[0].function.arguments) == {"city": ADDRESS}
    turns += [first.to_dict(), {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "Done"}]
    assert complete().content == "Sent."
    assert [body.get("thinking", {}).get("budget_tokens") for body in claude.bodies] == [2048, None]


@each_way
def test_a_responses_client_carries_the_signature(gateway, claude, stream):
    def respond():
        tools = [{"type": "function", "name": "forecast", "parameters": CITY, "strict": False}]
        fields = {
            "model": "old",
            "input": items,
            "tools": tools,
            "reasoning": {"effort": "low"},
            "store": False,
        }
        fields["include"] = ["reasoning.encrypted_content"]
        if not stream:
            return gateway.openai().responses.create(**fields)
        return list(gateway.openai().responses.create(**fields, stream=True))[-1].response

    claude.script, items = writes_to_the_address, [{"role": "user", "content": ADDRESS}]
    thought, *said = (item.to_dict() for item in respond().output)
    items += [thought | {"summary": [], "content": []}, *said]
    items.append({"type": "function_call_output", "call_id": said[-1]["call_id"], "output": "Done"})
    assert respond().output_text == "Sent."
    assert len(claude.seen) == 2 and claude.sent["thinking"]["budget_tokens"] == 2048
    assert claude.sent["messages"][1]["content"][0] == writes_to_the_address(claude.bodies[0]).blocks[0]


def test_a_conversation_crosses_back_ends_without_a_refusal(gateway, claude, other, chat):
    claude.script = lambda body: Replies(signed("A"), tool_use(f"toolu_{len(body['messages'])}"))
    other.script = Replies(signed("B", by="other"), tool_use("call_0"))
    chat.script = Says({"reasoning": "C"}, call("forecast", "{}"))
    turns = [user("Go")]
    for model in ("other", "claude", "chat", "other", "claude", "claude"):
        content = gateway.post(model=model, messages=turns, tools=[tool()]).json()["content"]
        turns += [assistant(*content), user(result(content[-1]["id"]))]
    assert (len(claude.seen), len(other.seen)) == (3, 2)
    for fake, thoughts in ((claude, ["A", "A"]), (other, ["B"])):
        blocks = [block for turn in fake.sent["messages"] for block in turn["content"]]
        assert [block["thinking"] for block in blocks if block["type"] == "thinking"] == thoughts
    assert other.seen[-1].headers["authorization"] == "Bearer other-key"


def test_a_refused_signature_is_retried_without_the_thinking(gateway, claude):
    turns = [user("Go"), assistant(signed("Hm", by="a stranger"), tool_use()), user(result())]
    for _ in range(2):
        response = gateway.post(model="claude", messages=turns, thinking=BUDGET, max_tokens=2000)
        assert response.headers["X-Gateway-Left-Out"] == "thinking, thinking_blocks"
    assert [b"signature" in seen.raw for seen in claude.seen] == [True, False, True, False]


def test_a_new_models_refusals_are_adjusted_to_and_remembered(gateway, claude):
    claude.generation = "new"
    fields = {
        "model": "new",
        "temperature": 0.3,
        "messages": [*HELLO, {"role": "assistant", "content": "So"}],
    }
    assert gateway.post("/v1/chat/completions", **fields).ok and len(claude.seen) == 3
    assert gateway.post("/v1/chat/completions", **fields).ok and len(claude.seen) == 4
    assert "prefill" in gateway.post(**fields).json()["error"]["message"]
    assert gateway.post(model="new", thinking=BUDGET, max_tokens=2000).ok
    assert claude.sent["thinking"] == {"type": "adaptive"}


def test_a_schema_that_the_api_refuses_is_asked_for_in_words(gateway, claude):
    claude.script = Replies('{"n": 2}')
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    format = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    claude.script = Replies('{"n": 2}')
    assert gateway.post("/v1/chat/completions", model="claude", response_format=format).ok
    assert '"minimum":1' in claude.sent["system"][0]["text"]


def test_an_overload_after_the_status_fails_over(gateway, claude, other):
    overload = error("Overloaded", 529, "overloaded_error")
    opened = event(next(block_events(0, {"type": "text", "text": ""})))
    claude.script, other.script = Replies(opened, event(overload.body), end="close"), Replies("Here.")
    assert [block.text for block in create(gateway, True, model="safe", messages=HELLO).content] == ["Here."]
    claude.script = overload
    with pytest.raises(anthropic.APIStatusError) as raised:
        create(gateway, False, messages=HELLO)
    assert (raised.value.status_code, raised.value.body["error"]["type"]) == (529, "overloaded_error")


def test_the_operators_empty_account_is_not_the_clients_fault(gateway, claude):
    claude.script = error("Your credit balance is too low to access the Anthropic API.")
    response = gateway.post(model="claude")
    assert response.status_code == 502 and "balance" not in response.text
    assert gateway.post(model="safe").headers["X-Gateway-Backend"] == "other"


def test_a_cap_that_does_not_fit_beside_the_prompt_is_lowered(gateway, claude):
    no_room = error(
        "input length and `max_tokens` exceed context limit: 199000 + 5000 > 200000, decrease input"
    )
    claude.script = lambda body: no_room if body["max_tokens"] > 1000 else Replies("Hi")
    assert gateway.post(model="claude", max_tokens=5000).ok and claude.sent["max_tokens"] == 1000


@each_way
def test_the_cost_is_the_providers_bill(gateway, claude, stream):
    usage = COUNTS | {
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
    }
    claude.script = Replies("Hi", usage=usage | {"server_tool_use": {"web_search_requests": 2}})
    response = gateway.post(model="claude", stream=stream, metadata={"user_id": "ana"})
    assert response.content and "metadata" not in claude.sent
    record = gateway.record_of(response)
    assert (record["cost"], record["searches"], record["user"]) == ("0.033746", 2, "ana")


def leave_after(gateway, marker):
    response = gateway.post(model="claude", stream=True, max_tokens=9000, thinking=BUDGET)
    next(each for each in events_of(response) if marker in json.dumps(each))
    response.close()
    return lambda: eventually(
        lambda: (found := gateway.record_of(response)).get("outcome") == "client_left" and found
    )


def test_summarised_reasoning_is_charged_to_a_client_that_leaves(gateway, claude):
    claude.script = Replies(signed("In short.", hidden=5000), "Answer", threading.Event())
    record = leave_after(gateway, "Answer")()
    assert 4500 < record["output_tokens"] < 6000 and record["estimated"] and claude.hung_up.wait(10)


def test_so_is_reasoning_that_has_not_ended_yet(gateway, claude):
    start, first, *rest = map(event, block_events(0, signed("In short.", hidden=5000)))
    claude.script = Replies(start, first, go_on := threading.Event(), *rest, threading.Event())
    record = leave_after(gateway, "In shor")
    assert not claude.hung_up.wait(0.8)
    go_on.set()
    assert record()["output_tokens"] > 4500 and claude.hung_up.wait(10)


def test_the_count_is_the_back_ends(gateway, claude):
    response = gateway.post(
        "/v1/messages/count_tokens", model="claude", messages=[user(ADDRESS)], temperature=1
    )
    assert (response.json(), response.headers["X-Inference-Tokens-Source"]) == (
        {"input_tokens": 4242},
        "backend",
    )
    assert b"correio" not in claude.seen[-1].raw


def test_models_come_with_their_windows_and_caps(serve, claude):
    server = serve(GATEWAY_BACKEND_URL=claude.url, GATEWAY_BACKEND_KIND="anthropic", GATEWAY_MODEL=None)
    models = {model.id: model for model in server.anthropic().models.list()}
    assert (len(models), models["old"].max_input_tokens, models["old"].max_tokens) == (46, 200_000, 64_000)
