"""A Responses back end's documented behaviour, and a strict reader of the gateway's own responses."""

import json

import pydantic
from openai.types.responses import Response, ResponseStreamEvent

from tests.support.backend import refuses

USAGE = {
    "input_tokens": 30,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 35,
}
_EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
_CALL_TEXTS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_PART_EVENTS = {"summary_text": "reasoning_summary_text"}


def message(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "status": "completed", "content": [part]} | fields


def reasoning(*summaries, account="main", id="rs_1", **fields):
    """Its encrypted content can be read only by this account, and only under this id."""
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    return {
        "type": "reasoning",
        "id": id,
        "summary": summary,
        "encrypted_content": f"gAAAA-{account}-{id}",
    } | fields


def function_call(name, arguments, call_id="call_a", **fields):
    call = {"call_id": call_id, "name": name, "arguments": arguments, "status": "completed"}
    return {"type": "function_call"} | call | fields


class Responds:
    """A good answer, for FakeBackend. A step is an item, a text, or an Event to wait for.

    `cut` splits each text into its deltas.
    """

    before = None

    def __init__(self, *steps, usage=USAGE, end="done", cut=lambda text: [text[:2], text[2:]], **fields):
        steps = [message(step) if isinstance(step, str) else step for step in steps]
        self.steps = [{"id": f"item_{n}"} | s if isinstance(s, dict) else s for n, s in enumerate(steps)]
        self.usage, self.end, self.cut, self.fields = usage, end, cut, fields

    def whole(self):
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
        output = [step for step in self.steps if isinstance(step, dict)]
        return head | {"output": output, "usage": self.usage} | self.fields

    def events(self, with_usage=True):
        for number, event in enumerate(self.data()):
            if isinstance(event, dict):
                event = event | {"type": f"response.{event['type']}", "sequence_number": number}
                event = f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
            yield event

    def data(self):
        whole, index = self.whole(), 0
        yield {
            "type": "created",
            "response": whole | {"status": "in_progress", "output": [], "usage": None, "error": None},
        }
        for step in self.steps:
            if not isinstance(step, dict):
                yield step
                continue
            blanks = {"content": [], "summary": [], "arguments": "", "input": "", "encrypted_content": None}
            opened = step | {name: blank for name, blank in blanks.items() if name in step}
            yield {"type": "output_item.added", "output_index": index, "item": opened}
            yield from (
                event | {"output_index": index, "item_id": step["id"]} for event in self._within(step)
            )
            yield {"type": "output_item.done", "output_index": index, "item": step}
            index += 1
        if self.end == "done":
            yield {"type": whole["status"], "response": whole}

    def _within(self, item):
        if item["type"] == "web_search_call":
            yield {"type": "web_search_call.searching"}
        if item["type"] in _CALL_TEXTS:
            field, name = _CALL_TEXTS[item["type"]]
            yield from ({"type": f"{name}.delta", "delta": piece} for piece in self.cut(item[field]))
            yield {"type": f"{name}.done", field: item[field]}
        for holder, part_event in (("summary", "reasoning_summary_part"), ("content", "content_part")):
            for at, part in enumerate(item.get(holder, ())):
                place, field = {f"{holder}_index": at}, "refusal" if part["type"] == "refusal" else "text"
                name = _PART_EVENTS.get(part["type"], part["type"])
                yield place | {"type": f"{part_event}.added", "part": part | {field: ""}}
                yield from (
                    place | {"type": f"{name}.delta", "delta": piece} for piece in self.cut(part[field])
                )
                yield place | {"type": f"{name}.done", field: part[field]}
                yield place | {"type": f"{part_event}.done", "part": part}


def serve_responses(backend, script, account="main"):
    """Gives a FakeBackend a /responses that refuses what OpenAI's refuses when nothing is stored."""

    def answer(body):
        return refusal_of(body, account) or (script(body) if callable(script) else script)

    backend.routes["/v1/responses"] = answer


def refusal_of(body, account="main"):
    for name in ("messages", "max_tokens", "stop", "seed", "top_k", "stream_options", "reasoning_effort"):
        if name in body:
            return refuses(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
    if body.get("max_output_tokens", 16) < 16:
        return refuses("Invalid 'max_output_tokens': integer below minimum value.", param="max_output_tokens")
    items = body["input"] if isinstance(body["input"], list) else []
    for item, following in zip(items, [*items[1:], {}], strict=False):
        if len(item.get("call_id", "")) > 64:
            return refuses("Invalid 'call_id': string too long.")
        if item.get("type") != "reasoning":
            continue
        if not item.get("encrypted_content"):
            return refuses(f"Item with id '{item.get('id')}' not found. Items are not persisted.", 404)
        if item["encrypted_content"] != f"gAAAA-{account}-{item.get('id')}":
            return refuses("The encrypted content could not be verified.", code="invalid_encrypted_content")
        if following.get("role") == "user" or not following:
            return refuses("Item of type 'reasoning' was provided without its required following item.")
    calls, outputs = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    return None if calls == outputs else refuses("No tool output found for function call.")


def events_in(stream):
    events = []
    for written in stream.removesuffix(b"\n\n").split(b"\n\n"):
        name, data = written.split(b"\n")
        events.append(json.loads(data.removeprefix(b"data: ")))
        assert name.decode() == f"event: {events[-1]['type']}"
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    return events


def response_in(sent):
    """The response in a reply or a stream, checked against the SDK's types and against its own deltas."""
    if sent.lstrip().startswith(b"{"):
        Response.model_validate(response := json.loads(sent))
        return response
    events = events_in(sent)
    texts, response = {}, events[-1]["response"]
    for event in events:
        _EVENT.validate_python(event)
        stem, _, stage = event["type"].rpartition(".")
        place = stem, event.get("item_id"), event.get("content_index"), event.get("summary_index")
        if "item_id" in event:
            assert response["output"][event["output_index"]]["id"] == event["item_id"]
        if stage == "delta":
            texts[place] = texts.get(place, "") + event["delta"]
        elif stage == "done" and (said := event.keys() & {"text", "arguments", "input", "refusal"}):
            assert texts.pop(place, "") == event[said.pop()]
    assert (events[0]["type"], events[-1]["type"], texts) == (
        "response.created",
        f"response.{response['status']}",
        {},
    )
    done = {e["output_index"]: e["item"] for e in events if e["type"] == "response.output_item.done"}
    assert done == dict(enumerate(response["output"]))
    return response
