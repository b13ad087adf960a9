"""A scripted Messages back end that refuses what Anthropic's documentation says it refuses."""

import base64
import hmac
import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

from tests.support.backend import Answers, FakeBackend

COUNTS = {
    "input_tokens": 30,
    "cache_read_input_tokens": 70,
    "cache_creation_input_tokens": 0,
    "output_tokens": 9,
}
_FIELDS = {
    "model",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "thinking",
    "output_config",
    "cache_control",
}
_FIELDS |= {"context_management", "mcp_servers"}
_TO_GENERATE = {"max_tokens", "stream", "stop_sequences", "temperature", "top_p", "top_k"}


def event(data):
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), json.dumps(data, ensure_ascii=False).encode())


def error(message, status=400, type="invalid_request_error"):
    return Answers(status, {"type": "error", "error": {"type": type, "message": message}})


def signed(thought, by="anthropic", hidden=0):
    """A thinking block. Its signature grows with the reasoning that is `hidden` in it, in tokens."""
    signature = hmac.digest(by.encode(), thought.encode(), "sha256") + bytes(4 * hidden)
    return {"type": "thinking", "thinking": thought, "signature": base64.b64encode(signature).decode()}


class Replies:
    """A good answer. A step is text, a block, raw event bytes, or an Event to wait for."""

    before = None

    def __init__(self, *steps, stop=None, usage=COUNTS, end="done", **fields):
        self.steps = [{"type": "text", "text": step} if isinstance(step, str) else step for step in steps]
        self.blocks = [step for step in self.steps if isinstance(step, dict)]
        has_calls = any(block["type"] == "tool_use" for block in self.blocks)
        self.ending = {
            "stop_reason": stop or ("tool_use" if has_calls else "end_turn"),
            "stop_sequence": None,
        }
        self.ending |= fields
        self.usage, self.end = usage, end

    def whole(self):
        head = {"id": "msg_01", "type": "message", "role": "assistant", "model": "claude"}
        return head | self.ending | {"content": self.blocks, "usage": self.usage}

    def events(self, with_usage=True):
        early = {name: count for name, count in self.usage.items() if name != "server_tool_use"}
        start = {"content": [], "usage": early | {"output_tokens": 1}} | dict.fromkeys(self.ending)
        yield event({"type": "message_start", "message": self.whole() | start})
        yield event({"type": "ping"})
        index = 0
        for step in self.steps:
            if isinstance(step, dict):
                yield from map(event, block_events(index, step))
                index += 1
            else:
                yield step
        if self.end == "done":
            late = {name: count for name, count in self.usage.items() if name != "cache_creation"}
            yield event({"type": "message_delta", "delta": self.ending, "usage": late})
            yield event({"type": "message_stop"})

    def pieces(self, stream):
        steps = self.events() if stream else [json.dumps(self.whole()).encode()]
        return [step for step in steps if not isinstance(step, threading.Event)]


def block_events(index, block):
    def cut(kind, field, text):
        return [{"type": kind, field: text[at : at + 7]} for at in range(0, len(text), 7)]

    blank, deltas = {}, []
    if block["type"] == "text":
        blank = {"text": ""} | ({"citations": []} if block.get("citations") else {})
        deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations") or ()]
        deltas += cut("text_delta", "text", block["text"])
    elif block["type"] == "thinking":
        blank, deltas = (
            {"thinking": "", "signature": ""},
            cut("thinking_delta", "thinking", block["thinking"]),
        )
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    elif "input" in block:
        blank = {"input": {}}
        deltas = cut("input_json_delta", "partial_json", json.dumps(block["input"]) if block["input"] else "")
    yield {"type": "content_block_start", "index": index, "content_block": block | blank}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _types(turn):
    return [block["type"] for block in _blocks(turn["content"])]


def objection(body, *, signer="anthropic", generation="any"):
    """Why the API would refuse this body, or None. A `new` model and an `old` one each refuse more."""
    checks = (_of_fields(body, generation), _of_turns(body, signer), _of_thinking(body, generation))
    return next((reason for check in checks for reason in check), None)


def _of_fields(body, generation):
    for name in body.keys() - _FIELDS - _TO_GENERATE:
        yield f"{name}: Extra inputs are not permitted"
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    for name in ("temperature", "top_p", "top_k"):
        if generation == "new" and name in body:
            yield f"`{name}` is deprecated for this model."
    if not 0 <= body.get("temperature", 0) <= 1:
        yield "temperature: range: 0..1"
    if "temperature" in body and "top_p" in body:
        yield "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
    if any(map(str.isspace, body.get("stop_sequences", ()))):
        yield "stop_sequences: each stop sequence must contain non-whitespace"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    for tool in body.get("tools", ()):
        schema = tool.get("input_schema", {"type": "object"})
        if not re.fullmatch(r"[\w-]{1,128}", tool.get("name", "mcp"), re.ASCII):
            yield "tools.0.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "allOf", "anyOf"}:
            yield "tools.0.custom.input_schema: does not support oneOf, allOf, or anyOf at the top"
    if format := body.get("output_config", {}).get("format"):
        if format["schema"].get("additionalProperties") is not False:
            yield "output_config.format.schema: For 'object' type, 'additionalProperties' must be false"
        if '"minimum"' in json.dumps(format):
            yield "output_config.format.schema: For 'integer' type, property 'minimum' is not supported"
    last = body["messages"][-1]
    if last["role"] == "assistant":
        if generation == "new":
            yield "This model does not support assistant message prefill."
        if (text := _blocks(last["content"])[-1].get("text", "")) != text.rstrip():
            yield "messages: final assistant content cannot end with trailing whitespace"


def _of_turns(body, signer):
    ids, waiting = set(), []
    for at, turn in enumerate(body["messages"]):
        blocks = _blocks(turn["content"])
        if not blocks:
            yield f"messages.{at}: all messages must have non-empty content"
        if sorted(block.get("tool_use_id", "") for block in blocks[: len(waiting)]) != sorted(waiting):
            yield f"messages.{at}: `tool_use` ids were found without `tool_result` blocks immediately after"
        if _types(turn).count("tool_result") > len(waiting):
            yield f"messages.{at}: unexpected `tool_use_id` found in `tool_result` blocks"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for id in waiting:
            if not re.fullmatch(r"[A-Za-z0-9_-]+", id) or id in ids:
                yield f"messages.{at}: `tool_use` ids must be unique, and match '^[a-zA-Z0-9_-]+$'"
            ids.add(id)
        inner = [
            each for block in blocks if block["type"] == "tool_result" for each in _blocks(block["content"])
        ]
        for block in blocks + inner:
            if block["type"] == "text" and not block["text"].strip():
                yield "messages: text content blocks must contain non-whitespace text"
            if (
                block["type"] == "thinking"
                and block["signature"][:40] != signed(block["thinking"], signer)["signature"][:40]
            ):
                yield f"messages.{at}.content.0: Invalid `signature` in `thinking` block"
    if waiting:
        yield "messages: `tool_use` ids were found without `tool_result` blocks immediately after"


def _of_thinking(body, generation):
    thinking, turns = body.get("thinking", {}), body["messages"]
    kind = thinking.get("type")
    if (kind, generation) == ("adaptive", "old"):
        yield "adaptive thinking is not supported on this model"
    if (kind, generation) == ("enabled", "new"):
        yield '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".'
    if kind in ("enabled", "adaptive") and body.get("temperature", 1) != 1:
        yield "`temperature` may only be set to 1 when thinking is enabled."
    if kind not in ("enabled", "adaptive") and "clear_thinking" in json.dumps(body.get("context_management")):
        yield "`clear_thinking_20251015` strategy requires `thinking` to be enabled"
    if kind != "enabled":
        return
    if thinking["budget_tokens"] < 1024:
        yield "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
    if thinking["budget_tokens"] >= body["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`."
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "Thinking may not be enabled when tool_choice forces tool use."
    asked = max(
        at for at, turn in enumerate(turns) if turn["role"] == "user" and "tool_result" not in _types(turn)
    )
    if turns[asked + 1 :] and _types(turns[asked + 1])[0] not in ("thinking", "redacted_thinking"):
        yield f"messages.{asked + 1}.content.0.type: Expected `thinking` or `redacted_thinking`."


class FakeAnthropic(FakeBackend):
    """`script` is a Replies, an Answers, or a function of the request body that returns one."""

    def __init__(self, signer="anthropic"):
        self.signer = signer
        super().__init__()

    def reset(self):
        super().reset()
        self.script, self.generation = Replies("Hello."), "any"
        self.routes = {"/v1/messages": self._generate, "/v1/messages/count_tokens": self._count}

    def listing(self, path, headers):
        if not (headers.get("anthropic-version") and headers.get("x-api-key")):
            return error("anthropic-version: header is required")
        after = parse_qs(urlsplit(path).query).get("after_id")
        start = [model["id"] for model in self.models].index(after[0]) + 1 if after else 0
        return Answers(
            200, {"data": self.models[start : start + 20], "has_more": len(self.models) > start + 20}
        )

    def _generate(self, body):
        if not self.seen[-1].headers.keys() >= {"anthropic-version", "x-api-key"}:
            return error("x-api-key header is required", 401, "authentication_error")
        if reason := objection(body, signer=self.signer, generation=self.generation):
            return error(reason)
        return self.script(body) if callable(self.script) else self.script

    def _count(self, body):
        if extra := body.keys() - _FIELDS:
            return error(f"{min(extra)}: Extra inputs are not permitted")
        return Answers(200, {"input_tokens": 4242})
