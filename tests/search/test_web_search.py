"""The web_search server tool, through a real server and the official SDK."""

import json

import pytest

from tests.support.backend import Says, call, refuses
from tests.support.search import PAGES
from tests.support.server import Server
from tests.support.translation import assistant, result, tool, user

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ASKED = [user("When is high water?")]
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def _searching(_shared_backend, _shared_search, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "gateway.toml").write_text(f"""
        backends.b.url = "{_shared_backend.url}"
        search = {{url = "{_shared_search.url}", price = 10}}
        models.small.price = {{input = 100, output = 100}}
    """)
    with Server(folder, GATEWAY_CONFIG=folder / "gateway.toml").running() as server:
        yield server


@pytest.fixture
def gateway(_searching, backend, search):
    return _searching


def searcher(rounds=1, query="high water"):
    def script(body):
        if sum(message["role"] == "tool" for message in body["messages"]) >= rounds:
            return Says("At five past two.")
        return Says(
            {"reasoning": "Hm."},
            "Looking.",
            call("web_search", json.dumps({"query": query})),
            finish="tool_calls",
        )

    return script


def ask(gateway, stream=False, key=None, **fields):
    messages = (gateway.anthropic(key) if key else gateway.anthropic()).messages
    asked = {"model": "small", "max_tokens": 1000, "messages": ASKED, "tools": [SEARCH]} | fields
    if not stream:
        return messages.create(**asked)
    with messages.stream(**asked) as events:
        return events.get_final_message()


def kinds(message):
    return [block.type for block in message.content]


def errors(message):
    results = (block.content for block in message.content if block.type == "web_search_tool_result")
    return [getattr(each, "error_code", None) for each in results]


@both_ways
def test_the_sdk_gets_the_blocks_that_anthropic_would_send_and_one_record_has_it_all(
    gateway, backend, search, stream
):
    backend.script = searcher(rounds=2)
    message = ask(gateway, stream)
    assert kinds(message) == ["thinking", "text", "server_tool_use", "web_search_tool_result"] * 2 + ["text"]
    used, found = message.content[2:4]
    assert (used.input, found.tool_use_id, message.stop_reason) == (
        {"query": "high water"},
        used.id,
        "end_turn",
    )
    assert [(each.url, each.title) for each in found.content] == [page[:2] for page in PAGES]
    assert (message.usage.input_tokens, message.usage.server_tool_use.web_search_requests) == (90, 2)
    assert [body["max_tokens"] for body in backend.bodies] == [1000, 995, 990]
    record = gateway.get(f"/v1/usage/{message.id}").json()
    assert (record["output_tokens"], record["searches"], record["cost"]) == (15, 2, "0.0305")


@pytest.mark.parametrize("tools", [[SEARCH], [tool()]], ids=["with the tool", "without it"])
def test_a_later_turn_continues_the_prompt_that_the_model_last_read(gateway, backend, search, tools):
    backend.script = searcher(rounds=2)
    said = [block.to_dict() for block in ask(gateway).content]
    before = backend.sent["messages"]
    ask(gateway, messages=[*ASKED, assistant(*said), user("And tomorrow?")], tools=tools)
    assert backend.sent["messages"][: len(before)] == before
    assert (PAGES[0][2] in before[2]["content"], len(search.asked)) == (True, 2)


@both_ways
def test_a_search_beside_the_clients_own_call(gateway, backend, stream):
    backend.script = Says(
        call("forecast", '{"city":"Oslo"}'), call("web_search", '{"query":"tides"}', 1, "b")
    )
    tools = [SEARCH, tool(eager_input_streaming=True)]
    message = ask(gateway, stream, tools=tools)
    assert (kinds(message), message.stop_reason) == (
        ["server_tool_use", "web_search_tool_result", "tool_use"],
        "tool_use",
    )
    backend.script = Says("Dry, and high at two.")
    said = [block.to_dict() for block in message.content]
    ask(gateway, messages=[*ASKED, assistant(*said), user(result(said[-1]["id"]))], tools=tools)
    assert [each["role"] for each in backend.sent["messages"]] == ["user", "assistant", "tool", "tool"]


def test_a_model_that_will_not_stop_is_paused(gateway, backend, search):
    backend.script = searcher(rounds=1000)
    message = ask(gateway, tools=[SEARCH | {"max_uses": 2}])
    assert errors(message) == [None, None, *["max_uses_exceeded"] * 3]
    assert (message.stop_reason, len(search.asked)) == ("pause_turn", 2)


def test_the_cap_is_for_all_rounds_together(gateway, backend):
    backend.script = searcher(rounds=1000)
    message = ask(gateway, max_tokens=10)
    assert (message.stop_reason, message.usage.output_tokens) == ("max_tokens", 10)


def test_a_forced_search_is_forced_only_once(gateway, backend):
    backend.script = searcher()
    assert ask(gateway, tool_choice={"type": "tool", "name": "web_search"}).stop_reason == "end_turn"
    assert [body["tool_choice"] == "auto" for body in backend.bodies] == [False, True]


@pytest.mark.parametrize(
    ("query", "code"), [("tides", "unavailable"), (" ", "invalid_tool_input"), ("a" * 401, "query_too_long")]
)
def test_a_failed_search_is_an_error_block_and_is_free(gateway, backend, search, query, code):
    backend.script, search.reply = searcher(query=query), (500, {})
    message = ask(gateway)
    assert errors(message) == [code]
    assert "There are no results" in backend.sent["messages"][-1]["content"]
    assert gateway.get(f"/v1/usage/{message.id}").json()["searches"] == 0


def test_a_blocked_result_reaches_neither_the_model_nor_the_client(gateway, backend):
    backend.script = searcher()
    message = ask(gateway, tools=[SEARCH | {"blocked_domains": ["boats.example"]}])
    assert "boats.example" not in f"{message} {backend.sent}"
    assert "tides.example" in str(backend.sent)


def test_what_masking_finds_in_the_conversation_never_reaches_the_provider(gateway, backend, search):
    query = "login fails for ana@example.com with Zq8rLm2vXw94"
    backend.script = searcher(query=query)
    message = ask(gateway, messages=[user("DB_PASSWORD=Zq8rLm2vXw94")])
    assert search.queries[0].startswith("login fails for EMAIL_")
    assert ("Zq8rLm2vXw94" not in search.queries[0], message.content[2].input) == (True, {"query": query})


@pytest.mark.parametrize("limit", ["credit", "tokens"])
def test_credit_and_limits_hold_in_every_round(gateway, backend, limit):
    gateway.cli("orgs", "create", limit, *["--tokens-per-minute", 700] * (limit == "tokens"))
    if limit == "credit":
        gateway.cli("credit", "add", limit, "0.1")
    key, backend.script = gateway.cli("keys", "create", limit), searcher(rounds=1000)
    message = ask(gateway, key=key)
    assert (message.stop_reason, 1 <= len(errors(message)) < 8) == ("pause_turn", True)
    assert float(gateway.get("/v1/usage", key).json()["organisation"]["balance"] or 0) >= 0


def test_a_back_end_that_fails_in_a_later_round_ends_the_stream_and_earlier_rounds_are_paid(gateway, backend):
    backend.script = lambda body: refuses("Broken.", 500) if len(body["messages"]) > 1 else searcher()(body)
    response = gateway.post(stream=True, messages=ASKED, tools=[SEARCH])
    assert response.text.rstrip().splitlines()[-2] == "event: error"
    record = gateway.record_of(response)
    assert (record["outcome"], record["output_tokens"], record["searches"]) == ("error", 5, 1)
