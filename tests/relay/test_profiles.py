"""Each profile runs a tool loop against a fake that refuses what that kind of back end refuses."""

import itertools
import re

import pytest

from gateway.config.kinds import PROFILES
from tests.support.backend import Says, call, refuses
from tests.support.translation import PICTURE, assistant, message_in, result, summary, tool, tool_use, user

COMMON = {"model", "messages", "tools", "tool_choice", "stream", "temperature", "reasoning_effort"}
SEALED = [{"type": "reasoning.encrypted", "data": "sealed"}]
SIGNED = {"google": {"thought_signature": "signed"}}


def only_fields(*more):
    return lambda body: body.keys() <= COMMON | set(more)


def every_message(rule):
    return lambda body: all(map(rule, body["messages"]))


def every_call(rule):
    return every_message(lambda message: all(map(rule, message.get("tool_calls", ()))))


def one_leading_system_message(body):
    return all(message["role"] != "system" for message in body["messages"][1:])


def roles_alternate(body):
    pairs = itertools.pairwise(message["role"] for message in body["messages"])
    return not {("user", "user"), ("assistant", "assistant"), ("tool", "user")} & set(pairs)


def schemas_have_properties(body):
    return all("properties" in each["function"]["parameters"] for each in body["tools"])


def own_turns_have(rule):
    """For turns that this back end wrote: all but the first, which came from elsewhere."""
    return lambda body: all(
        map(rule, [message for message in body["messages"] if "tool_calls" in message][1:])
    )


no_reasoning_back = every_message(lambda message: not {"reasoning_content", "reasoning"} & message.keys())
openai = [
    only_fields("max_completion_tokens", "stream_options"),
    every_call(lambda made: len(made["id"]) <= 40),
    schemas_have_properties,
    no_reasoning_back,
]
RULES = {
    "generic": [only_fields("max_tokens", "stream_options"), one_leading_system_message],
    "openai": openai,
    "azure": openai,
    "vllm": [one_leading_system_message],
    "sglang": [one_leading_system_message],
    "llamacpp": [one_leading_system_message, lambda body: "'format'" not in str(body["tools"])],
    "ollama": [lambda body: "max_tokens" in body],
    "deepseek": [
        only_fields("max_tokens", "stream_options"),
        every_message(lambda message: "tool_calls" not in message or "reasoning_content" in message),
        own_turns_have(lambda message: message["reasoning_content"] == "Hm"),
    ],
    "openrouter": [own_turns_have(lambda message: message.get("reasoning_details") == SEALED)],
    "gemini": [
        only_fields("max_tokens", "stream_options"),
        lambda body: "$schema" not in str(body["tools"]),
        every_message(
            lambda message: "extra_content" in message.get("tool_calls", [{"extra_content": 1}])[0]
        ),
        own_turns_have(lambda message: message["tool_calls"][0]["extra_content"] == SIGNED),
    ],
    "mistral": [
        only_fields("max_tokens", "top_k"),
        every_call(lambda made: re.fullmatch("[A-Za-z0-9]{9}", made["id"])),
        roles_alternate,
        no_reasoning_back,
    ],
    "groq": [only_fields("max_completion_tokens", "stream_options"), no_reasoning_back],
}
EVERYWHERE = [
    lambda body: body.get("stream") or "stream_options" not in body,
    lambda body: all(re.fullmatch(r"[\w-]{1,64}", each["function"]["name"]) for each in body["tools"]),
    lambda body: (
        [made["id"] for message in body["messages"] for made in message.get("tool_calls", ())]
        == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    ),
]


@pytest.mark.parametrize("kind", [kind for kind, profile in PROFILES.items() if "api" not in profile])
def test_a_tool_loop(serve, backend, kind):
    def script(body):
        if broken := [number for number, rule in enumerate(EVERYWHERE + RULES[kind]) if not rule(body)]:
            return refuses(f"Broken rules: {broken}")
        name = body["tools"][0]["function"]["name"]
        thought = {"reasoning": "Hm", "reasoning_details": SEALED}
        return Says(thought, call(name, '{"city":"Oslo"}', extra_content=SIGNED), call("ping", "{}", 1))

    backend.script, gateway = script, serve(GATEWAY_BACKEND_KIND=kind, GATEWAY_BACKEND_API="chat")
    name = "mcp__weather__" + "long_" * 20
    schema = {"$schema": "x", "type": "object", "properties": {"day": {"type": "string", "format": "date"}}}
    tools = [tool(name, input_schema=schema), tool("ping", input_schema={"type": "object"})]
    foreign = "x" * 60
    turns = [
        user("Go"),
        {"role": "system", "content": "Note"},
        assistant(tool_use(foreign, name)),
        user(result(foreign)),
    ]
    for stream in (True, False, True):
        response = gateway.post(
            stream=stream, system="Rule", messages=turns, tools=tools, top_k=5, thinking={"type": "adaptive"}
        )
        assert response.ok, response.text
        message = message_in(response.content)
        assert summary(message) == [("Hm",), (name, {"city": "Oslo"}), ("ping", {})]
        first, second = (block["id"] for block in message["content"][1:])
        turns += [assistant(*message["content"]), user(result(second, [PICTURE]), result(first), "Go on")]
    assert sum(seen.path != "/api/chat" for seen in backend.seen) == 3
    assert ("api-key" if kind == "azure" else "authorization") in backend.seen[0].headers


def test_deepseek_takes_a_prefill_on_its_beta_path(serve, backend):
    assert serve(GATEWAY_BACKEND_KIND="deepseek").post(messages=[user("Count"), assistant("1,")]).ok
    assert (backend.seen[0].path, backend.sent["messages"][-1]["prefix"]) == ("/beta/chat/completions", True)
