"""Writes a Messages reply: as events while it comes, or as one message at the end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec import Raw

from gateway import jsontext
from gateway.apis.sse import named_event
from gateway.conversation import signature
from gateway.conversation.events import (
    Annotation,
    Arguments,
    BlockStart,
    End,
    Event,
    Signature,
    Text,
    Thinking,
    ToolCall,
)
from gateway.conversation.usage import Usage
from gateway.errors import GatewayError
from gateway.jsontext import Json, encode, without

_DELTA_TYPES = {
    "text": b"text_delta",
    "thinking": b"thinking_delta",
    "signature": b"signature_delta",
    "partial_json": b"input_json_delta",
}
_DELTAS = {
    field: b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,'
    + b'"delta":{"type":"%b","%b":' % (kind, field.encode())
    + b"%b}}\n\n"
    for field, kind in _DELTA_TYPES.items()
}


def error_body(error: GatewayError, generation_id: str) -> Json:
    return {
        "type": "error",
        "error": {"type": error.type, "message": error.message},
        "request_id": generation_id,
    }


def _usage(usage: Usage) -> Json:
    searches = {"web_search_requests": usage.searches, "web_fetch_requests": 0}
    thinking = {"output_tokens_details": {"thinking_tokens": usage.reasoning_tokens}}
    return {
        "input_tokens": usage.input_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
        **(thinking if usage.reasoning_tokens else {}),
    } | ({"server_tool_use": searches} if usage.searches else {})


class _BlockWriter(ABC):
    """One block is open at a time, and none opens before it has content."""

    ping = named_event({"type": "ping"})

    def __init__(self, generation_id: str, model: str) -> None:
        self._generation_id, self._model = generation_id, model
        self._open: str | None = None
        self._call_ids = 0
        self._end = End("end_turn")
        # What a Messages back end sent beyond the events: for each kind of stream event, its other fields.
        self._native: dict[str, Json] = {}
        self._native_usage: Json = {}
        self._call_events: list[Json] = []  # of the open call, which the decoder may still add to

    def new_call_id(self) -> str:
        self._call_ids += 1
        return f"toolu_{self._generation_id}_{self._call_ids - 1}"

    def opening(self) -> bytes:
        start = self._native.get("message_start", {})
        message = self._message(Usage())
        if isinstance(counts := start.get("message", {}).get("usage"), dict):
            message["usage"] |= counts
        return named_event(start | {"type": "message_start", "message": message})

    def write(self, events: Sequence[Event]) -> bytes:
        for event in events:
            if isinstance(event, Text):
                if self._open != "text":
                    self._begin({"type": "text", "text": ""})
                self._add("text", event.text)
            elif isinstance(event, Thinking):
                self._ensure_thinking()
                self._add("thinking", event.text)
            elif isinstance(event, Signature) and (event.value or self._open == "thinking"):
                self._ensure_thinking()
                self._close(event.value)
            elif isinstance(event, ToolCall):
                self._begin_call(event)
            elif isinstance(event, Arguments):
                self._add("partial_json", event.text)
            elif isinstance(event, BlockStart):
                self._begin_block(event)
            elif isinstance(event, Annotation) and isinstance(event.native, dict):
                self._add_native(event.native)
            elif isinstance(event, End):
                self._end = event
                self._close()
        return self._take()

    def fail(self, error: GatewayError) -> bytes:
        return named_event(error_body(error, self._generation_id))

    def _message(self, usage: Usage) -> Json:
        return dict(self._native.get("message_start", {}).get("message", {})) | {
            "id": f"msg_{self._generation_id}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(usage),
        }

    def _stop_fields(self) -> Json:
        native: Json = self._native.get("message_delta", {}).get("delta", {})
        return native | {"stop_reason": self._end.reason, "stop_sequence": self._end.stop_sequence}

    def _final_usage(self, usage: Usage) -> Json:
        native, ours = self._native_usage, _usage(usage)
        if isinstance(native.get("server_tool_use"), dict) and usage.searches:
            ours["server_tool_use"] = native["server_tool_use"] | {"web_search_requests": usage.searches}
        # Compactions are billed, but a client expects them only among the iterations.
        return ours | native if native.get("iterations") else native | ours

    def _add_native(self, event: Json) -> None:
        kind = event["type"]
        if kind == "content_block_delta":
            if self._open:
                self._add_delta(event)
        elif kind in ("message_start", "message_delta", "message_stop", "content_block_stop"):
            self._native[kind] = event
            if isinstance(
                counts := (event["message"] if kind == "message_start" else event).get("usage"), dict
            ):
                self._native_usage |= {name: value for name, value in counts.items() if value is not None}
        else:
            self._add_event(event)

    def _begin_block(self, event: BlockStart) -> None:
        block = event.block
        if block["type"] in ("server_tool_use", "mcp_tool_use"):
            self._begin(block | {"input": {}}, event.native)
            self._add("partial_json", encode(block.get("input", {})).decode())
        else:
            self._begin(block, event.native)
        if event.native is None and block["type"] not in ("text", "thinking"):  # nothing more of it can come
            self._close()

    def _ensure_thinking(self) -> None:
        if self._open != "thinking":
            self._begin({"type": "thinking", "thinking": "", "signature": ""})

    def _begin_call(self, call: ToolCall) -> None:
        fields, extras, events = call.native if isinstance(call.native, tuple) else ({}, None, [])
        self._begin({"type": "tool_use", "id": call.id, "name": call.name, "input": {}} | fields, extras)
        self._call_events = events
        if (text := call.arguments) is not None:
            self._add(
                "partial_json",
                jsontext.compact_object(text) or encode({"_malformed_arguments": text}).decode(),
            )

    def _begin(self, block: Json, extras: Json | None = None) -> None:
        self._close()
        self._open = block["type"]
        self._start(block, extras or {})

    def _close(self, signed: str = signature.BLANK) -> None:
        events, self._call_events = self._call_events, []
        for event in events:
            self._add_native(event)
        if self._open == "thinking":
            self._add("signature", signed)
        if self._open:
            self._stop()
        self._open = None

    def _take(self) -> bytes:
        return b""

    @abstractmethod
    def _start(self, block: Json, extras: Json) -> None: ...

    @abstractmethod
    def _add_delta(self, event: Json) -> None: ...

    @abstractmethod
    def _add_event(self, event: Json) -> None: ...

    @abstractmethod
    def _add(self, field: str, text: str) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...


class MessageStreamWriter(_BlockWriter):
    def __init__(self, generation_id: str, model: str) -> None:
        super().__init__(generation_id, model)
        self._events: list[bytes] = []
        self._index = -1

    def write(self, events: Sequence[Event]) -> bytes:
        if self._open == "text" and len(events) == 1 and type(event := events[0]) is Text:  # most of a stream
            return _DELTAS["text"] % (self._index, encode(event.text))
        return super().write(events)

    def finish(self, usage: Usage) -> bytes:
        delta = {"type": "message_delta", "delta": self._stop_fields(), "usage": self._final_usage(usage)}
        stop = self._native.get("message_stop", {"type": "message_stop"})
        return named_event(self._native.get("message_delta", {}) | delta) + named_event(stop)

    def _take(self) -> bytes:
        taken = b"".join(self._events)
        self._events.clear()
        return taken

    def _start(self, block: Json, extras: Json) -> None:
        self._index += 1
        self._add_event(
            {"type": "content_block_start", "index": self._index, "content_block": block} | extras
        )

    def _add_delta(self, event: Json) -> None:
        self._add_event(event | {"index": self._index})

    def _add_event(self, event: Json) -> None:
        self._events.append(named_event(event))

    def _add(self, field: str, text: str) -> None:
        self._events.append(_DELTAS[field] % (self._index, encode(text)))

    def _stop(self) -> None:
        self._add_event(
            self._native.pop("content_block_stop", {"type": "content_block_stop"}) | {"index": self._index}
        )


class MessageWriter(_BlockWriter):
    def __init__(self, generation_id: str, model: str) -> None:
        super().__init__(generation_id, model)
        self._content: list[Json] = []
        self._pieces: dict[str, list[str]] = {}

    def finish(self, usage: Usage) -> bytes:
        closing = self._native.get("message_delta", {})
        message = without(closing, "delta") | self._message(usage)
        return encode(
            message | self._stop_fields() | {"content": self._content, "usage": self._final_usage(usage)}
        )

    def _start(self, block: Json, extras: Json) -> None:
        self._content.append(dict(block))

    def _add_delta(self, event: Json) -> None:
        """A whole message from a stream, which the gateway asks for in order to match stop sequences."""
        block = self._content[-1]
        for name, value in event["delta"].items():
            if name == "citation":
                block["citations"] = block.get("citations") or []
                block["citations"].append(value)
            elif name not in ("type", "partial_json") and value and isinstance(value, str):
                self._add(name, value)

    def _add_event(self, event: Json) -> None:
        pass  # only a stream has a place for it

    def _add(self, field: str, text: str) -> None:
        self._pieces.setdefault(field, []).append(text)

    def _stop(self) -> None:
        block = self._content[-1]
        block |= {field: "".join(pieces) for field, pieces in self._pieces.items()}
        if "partial_json" in block:
            block["input"] = Raw(block.pop("partial_json"))
        self._pieces = {}
