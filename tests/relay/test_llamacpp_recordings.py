"""Real llama.cpp answers, replayed byte for byte."""

import json

import pytest

from tests.support.backend import Answers, Says
from tests.support.server import ROOT
from tests.support.translation import PICTURE, assistant, message_in, summary, tool, user

FOLDER = ROOT / "tests/fixtures/llamacpp"


def recorded(name):
    about = json.loads((FOLDER / f"{name}.json").read_text())
    return Answers(
        about["status"], (FOLDER / f"{name}.body").read_bytes(), {"content-type": about["content_type"]}
    )


def request_of(name):
    return json.loads((FOLDER / f"{name}.json").read_text())["request"]


def said_in(name):
    return json.loads(recorded(name).body)["choices"][0]["message"]


def test_recorded_traffic(serve, backend):
    backend.models = json.loads(recorded("models").body)["data"]
    gateway = serve(GATEWAY_BACKEND_KIND="llamacpp", GATEWAY_MODEL=None)
    assert gateway.get("/v1/models/smol").json()["max_input_tokens"] == 4096

    def both_ways(name, **fields):
        for stream in (False, True):
            backend.script = recorded(f"{name}_stream" if stream else name)
            yield gateway.post(stream=stream, **fields)

    for name, stop_reason in (("text", "end_turn"), ("length", "max_tokens")):
        for response in both_ways(name):
            message = message_in(response.content)
            assert (summary(message), message["stop_reason"]) == ([said_in(name)["content"]], stop_reason)
            assert gateway.record_of(response)["estimated"] is False

    function = said_in("tool_call")["tool_calls"][0]["function"]
    for response in both_ways("tool_call", tools=[tool(function["name"])], tool_choice={"type": "any"}):
        assert summary(message_in(response.content))[-1] == (
            function["name"],
            json.loads(function["arguments"]),
        )

    prefill = request_of("prefill")["messages"][-1]["content"]
    for response in both_ways("prefill", messages=[user("Go"), assistant(prefill)]):
        assert summary(message_in(response.content)) == [said_in("prefill")["content"].removeprefix(prefill)]

    tokens = json.loads(recorded("overflow").body)["error"]["n_prompt_tokens"]
    for response in both_ways("overflow"):
        assert response.json()["error"]["message"] == f"prompt is too long: {tokens} tokens > 4096 maximum"

    backend.script = lambda body: recorded("json_schema" if "response_format" in body else "tool_call_evaded")
    forced = gateway.post(tools=[tool(input_schema={"type": "object"})], tool_choice={"type": "any"})
    assert summary(forced.json()) == [("forecast", json.loads(said_in("json_schema")["content"]))]

    backend.script = lambda body: recorded("image_refused") if "image_url" in str(body) else Says("Hi")
    assert gateway.post(messages=[user(PICTURE)]).headers["X-Gateway-Left-Out"] == "image"


@pytest.mark.parametrize("has_count_endpoint", [False, True])
def test_an_exact_count(serve, backend, has_count_endpoint):
    exact = json.loads(recorded("text").body)["usage"]["prompt_tokens"]
    backend.routes = {
        "/v1/chat/completions/input_tokens": Answers(200, {"input_tokens": exact})
        if has_count_endpoint
        else recorded("input_tokens"),
        "/apply-template": recorded("apply_template"),
        "/tokenize": recorded("tokenize"),
    }
    response = serve(GATEWAY_BACKEND_KIND="llamacpp").post("/v1/messages/count_tokens")
    assert (response.json(), response.headers["X-Inference-Tokens-Source"]) == (
        {"input_tokens": exact},
        "backend",
    )
    assert len(backend.seen) == (1 if has_count_endpoint else 3)
