"""Damaged Responses requests and answers end in a reply or a clear error, never in a crash."""

import json
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.apis import APIS
from gateway.apis.refusals.diagnosis import RefusalContext
from gateway.errors import BackendErrorResponse, InvalidRequest
from tests.apis.test_fuzz import ANSWER_FAULTS, damaged
from tests.support.responses import Responds, events_in, function_call, message, reasoning
from tests.support.translation import answered, load, message_in, prompt_for

ADDRESS = "ana@correio.com.br"
FUNCTION = {"type": "function", "name": "f", "description": ADDRESS, "parameters": {"type": "object"}}
SEARCH = {
    "type": "web_search_call",
    "id": "ws_1",
    "action": {"query": "q", "sources": [{"url": "https://a.example"}]},
}
CUSTOM_CALL = {"type": "custom_tool_call", "call_id": "b", "name": "g", "input": "x"}
PARTS = [
    {"type": "input_text", "text": ADDRESS},
    {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
    {"type": "input_file", "filename": "a.txt", "file_data": "data:text/plain;base64,AAAA"},
]
REQUEST = {
    "instructions": ADDRESS,
    "input": [
        {"role": "user", "content": PARTS},
        *(
            reasoning("Hm"),
            SEARCH,
            message("On it."),
            function_call("f", "{}", "a", namespace="n"),
            CUSTOM_CALL,
        ),
        {"type": "function_call_output", "call_id": "a", "output": PARTS[:2]},
        {"type": "additional_tools", "tools": [FUNCTION]},
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [FUNCTION]},
        {"type": "custom", "name": "g"},
        {"type": "web_search", "filters": {"allowed_domains": ["a.example"]}},
    ],
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "g"}]},
    "reasoning": {"effort": "low"},
    "text": {"format": {"type": "text"}},
    "include": ["reasoning.encrypted_content"],
}
ANSWER = Responds(reasoning("Hm"), SEARCH, "On it.", function_call("f", "{}"), CUSTOM_CALL)
EVENTS = [event | {"type": f"response.{event['type']}"} for event in ANSWER.data()]


def test_damaged_requests():
    served = Counter()

    @settings(max_examples=200)
    @given(damaged(REQUEST))
    def check(body):
        try:
            request = load(json.dumps(body).encode(), "responses")
            APIS["responses"].inbound.conversation_start(request)
            for api in APIS:
                prompt = prompt_for(request, backend={"api": api, "mask": True})
                assert ADDRESS.encode() not in prompt.payload() and prompt.tokens() > 0
                context = RefusalContext(prompt.target.backend, [], None, 5, prompt.tokens)
                refusal = BackendErrorResponse(b'{"error":"input[1]: bad reasoning.summary"}', 400)
                assert prompt.api.diagnose(refusal, prompt.sent, context).error.status == 400
            served[True] += 1
        except InvalidRequest:
            assert body != REQUEST
            served[False] += 1

    check()
    assert served[True] > 40 and served[False] > 20


def test_damaged_answers():
    served = Counter()
    streams = damaged(EVENTS).map(
        lambda events: [b"data: %b\n\n" % json.dumps(each).encode() for each in events]
    )
    wholes = damaged(ANSWER.whole()).map(lambda answer: [json.dumps(answer).encode()])

    @settings(max_examples=200)
    @given(st.sampled_from(["messages", "responses"]), streams | wholes)
    def check(api, pieces):
        asked = {"messages" if api == "messages" else "input": [{"role": "user", "content": ADDRESS}]}
        request = load(json.dumps(asked | {"stream": True}).encode(), api)
        try:
            sent = answered(request, prompt_for(request, backend={"api": "responses", "mask": True}), pieces)
            assert message_in(sent) if api == "messages" else events_in(sent)[-1]["response"]["usage"]
            served[True] += 1
        except ANSWER_FAULTS:
            served[False] += 1

    check()
    assert served[True] > 40 and served[False] > 10
