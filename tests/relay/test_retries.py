"""Asking the same back end again, with a changed request."""

import pytest

from tests.support.backend import Answers, Says, call, refuses
from tests.support.translation import PICTURE, message_in, summary, tool, user

FORCED = {"tools": [tool()], "tool_choice": {"type": "tool", "name": "forecast"}}


def test_refused_hints_are_dropped_reported_and_remembered(serve, backend):
    def script(body):
        unwanted = sorted(body.keys() & {"temperature", "stream_options"})
        if "image_url" in str(body):
            return refuses("image input is not supported", 500)
        return (
            Answers(422, {"detail": f"Unexpected fields in the request: {unwanted}"})
            if unwanted
            else Says("Hi")
        )

    backend.script, gateway = script, serve()
    for calls in (3, 4):
        response = gateway.post(stream=True, temperature=0.5, top_p=0.5, messages=[user(PICTURE)])
        assert summary(message_in(response.content)) == ["Hi"]
        assert response.headers["X-Gateway-Left-Out"] == "image, stream_options, temperature"
        assert (len(backend.seen), backend.sent["top_p"]) == (calls, 0.5)
    assert gateway.get("/v1/usage").json()["total"]["requests"] == 2


def test_a_refusal_that_dropping_does_not_cure_teaches_nothing(gateway, backend):
    backend.script = refuses("The tool `temperature` has an unsupported schema")
    assert gateway.post(temperature=0.5).status_code == 400
    backend.script = Says("Hi")
    assert gateway.post(temperature=0.5).ok
    assert backend.sent["temperature"] == 0.5


@pytest.mark.parametrize(
    "mishap",
    [Answers(503, b"Busy"), Answers(400, {"error": {"message": "Failed.", "code": "tool_use_failed"}})],
)
def test_a_passing_fault_is_asked_again_once(gateway, backend, mishap):
    backend.script = lambda body: mishap if len(backend.seen) == 1 else Says("Hi")
    assert summary(gateway.post().json()) == ["Hi"]
    backend.script = mishap
    assert (gateway.post().status_code, len(backend.seen)) == (502, 4)


def test_a_cap_of_zero_warms_the_cache_or_else_is_no_cap(gateway, backend):
    warming = gateway.post(max_tokens=0, cache_control={"type": "ephemeral"})
    assert (warming.json()["content"], backend.sent["max_tokens"]) == ([], 1)
    plain = gateway.post(max_tokens=0, system='What does "cache_control" do?')
    assert summary(plain.json()) == ["Hello."] and "max_tokens" not in backend.sent


def test_a_least_cap_is_sent_and_remembered(serve, backend):
    too_few = refuses("Invalid 'max_tokens': integer below minimum value. Expected a value >= 20, but got 1.")
    backend.script, gateway = lambda body: too_few if body["max_tokens"] < 20 else Says("Hi"), serve()
    for _ in range(2):
        assert gateway.post(max_tokens=1).headers["X-Gateway-Left-Out"] == "max_tokens"
    assert [body["max_tokens"] for body in backend.bodies] == [1, 20, 20]


def test_the_other_name_for_the_cap(serve, backend):
    refusal = refuses("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.")
    backend.script = lambda body: refusal if "max_tokens" in body else Says("Hi")
    assert serve().post().ok
    assert backend.sent["max_completion_tokens"] == 100

    def capped_or_not(body):
        caps = [name for name in body if name.startswith("max_")]
        return refuses(f"{caps[0]} is not supported") if caps else Says("Without end")

    backend.script = capped_or_not
    assert serve().post().status_code == 400


@pytest.mark.parametrize(("prompt", "status"), [(10, 200), (5000, 200), (8190, 200), (9000, 400)])
def test_the_cap_is_lowered_until_it_fits_beside_the_prompt(gateway, backend, prompt, status):
    def vllm(body):
        cap = body["max_tokens"]
        if cap > 8192:
            return refuses(f"max_tokens={cap} cannot be greater than max_model_len=8192")
        if prompt + cap > 8192:
            return refuses(
                f"This model's maximum context length is 8192 tokens. However, you requested {cap} "
                "output tokens "
                f"and your prompt contains at least {8193 - cap} input tokens"
            )
        return Says("Hi")

    backend.script = vllm
    response = gateway.post(max_tokens=32_000, messages=[user("the " * prompt)])
    assert response.status_code == status
    assert status == 200 or response.json()["error"]["message"].startswith("prompt is too long")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "failure",
    [
        Says("I would rather not."),
        Says(call("forecast", "")),
        Answers(500, b"Internal Server Error"),
        refuses("tool_choice needs a parser"),
    ],
)
def test_a_forced_tool_is_obtained_through_response_format(gateway, backend, failure, stream):
    backend.script = lambda body: Says('{"city": "Oslo"}') if "response_format" in body else failure
    response = gateway.post(stream=stream, **FORCED)
    assert summary(message_in(response.content)) == [("forecast", {"city": "Oslo"})]
    assert len(backend.seen) == 2


@pytest.mark.parametrize("second", [Says("Still no."), refuses("response_format is unavailable")])
def test_failing_that_it_is_a_502(gateway, backend, second):
    backend.script = lambda body: second if "response_format" in body else Says("No.")
    assert gateway.post(stream=True, **FORCED).status_code == 502


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_sequence_inside_reasoning_does_not_end_the_answer(serve, backend, stream):
    stopped = Says({"reasoning": "I will write "}, stop_reason="END")
    backend.script = lambda body: (
        stopped if "stop" in body else Says({"reasoning": "I will write END"}, "Yes END")
    )
    gateway = serve(GATEWAY_BACKEND_KIND="vllm")
    message = message_in(gateway.post(stream=stream, stop_sequences=["END"]).content)
    assert summary(message) == [("I will write END",), "Yes "]
    assert gateway.post("/v1/chat/completions", stop=["END"]).ok
    assert backend.sent["stop"] == ["END"]


def test_a_call_despite_tool_choice_none_is_asked_again_without_tools(gateway, backend):
    backend.script = lambda body: Says(call("forecast", "{}") if "tools" in body else "Dry")
    assert summary(gateway.post(tools=[tool()], tool_choice={"type": "none"}).json()) == ["Dry"]
