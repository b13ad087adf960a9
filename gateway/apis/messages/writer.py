"""Writes a Messages reply: as events while it comes, or as one message at the end."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from msgspec import Raw

from gateway import jsontext
from gateway.conversation import signature
from gateway.conversation.events import Arguments, BlockStart, End, Event, Signature, Text, Thinking, ToolCall
from gateway.conversation.usage import Usage
from gateway.errors import GatewayError
from gateway.jsontext import Json, encode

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


def _event(data: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), encode(data))


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
    }


class _BlockWriter(ABC):
    """One block is open at a time, and none opens before it has content."""

    ping = _event({"type": "ping"})

    def __init__(self, generation_id: str, model: str) -> None:
        self._generation_id, self._model = generation_id, model
        self._open: str | None = None
        self._call_ids = 0
        self._end = End("end_turn")

    def new_call_id(self) -> str:
        self._call_ids += 1
        return f"toolu_{self._generation_id}_{self._call_ids - 1}"

    def opening(self) -> bytes:
        return _event({"type": "message_start", "message": self._message(Usage())})

    def write(self, events: Iterable[Event]) -> bytes:
        for event in events:
            if isinstance(event, Text):
                if self._open != "text":
                    self._begin({"type": "text", "text": ""})
                self._add("text", event.text)
            elif isinstance(event, Thinking):
                self._ensure_thinking()
                self._add("thinking", event.text)
            elif isinstance(event, Signature):
                self._ensure_thinking()
                self._close(event.value)
            elif isinstance(event, ToolCall):
                self._begin_call(event)
            elif isinstance(event, Arguments):
                self._add("partial_json", event.text)
            elif isinstance(event, BlockStart):
                self._begin(event.block)
            elif isinstance(event, End):
                self._end = event
                self._close()
        return self._take()

    def fail(self, error: GatewayError) -> bytes:
        return _event(error_body(error, self._generation_id))

    def _message(self, usage: Usage) -> Json:
        return {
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
        return {"stop_reason": self._end.reason, "stop_sequence": self._end.stop_sequence}

    def _ensure_thinking(self) -> None:
        if self._open != "thinking":
            self._begin({"type": "thinking", "thinking": "", "signature": ""})

    def _begin_call(self, call: ToolCall) -> None:
        self._begin({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
        if (text := call.arguments) is not None:
            self._add(
                "partial_json",
                jsontext.compact_object(text) or encode({"_malformed_arguments": text}).decode(),
            )

    def _begin(self, block: Json) -> None:
        self._close()
        self._open = block["type"]
        self._start(block)

    def _close(self, signed: str = signature.BLANK) -> None:
        if self._open == "thinking":
            self._add("signature", signed)
        if self._open:
            self._stop()
        self._open = None

    def _take(self) -> bytes:
        return b""

    @abstractmethod
    def _start(self, block: Json) -> None: ...

    @abstractmethod
    def _add(self, field: str, text: str) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...


class MessageStreamWriter(_BlockWriter):
    def __init__(self, generation_id: str, model: str) -> None:
        super().__init__(generation_id, model)
        self._events: list[bytes] = []
        self._index = -1

    def finish(self, usage: Usage) -> bytes:
        delta = _event({"type": "message_delta", "delta": self._stop_fields(), "usage": _usage(usage)})
        return delta + _event({"type": "message_stop"})

    def _take(self) -> bytes:
        taken = b"".join(self._events)
        self._events.clear()
        return taken

    def _start(self, block: Json) -> None:
        self._index += 1
        self._events.append(
            _event({"type": "content_block_start", "index": self._index, "content_block": block})
        )

    def _add(self, field: str, text: str) -> None:
        self._events.append(_DELTAS[field] % (self._index, encode(text)))

    def _stop(self) -> None:
        self._events.append(_event({"type": "content_block_stop", "index": self._index}))


class MessageWriter(_BlockWriter):
    def __init__(self, generation_id: str, model: str) -> None:
        super().__init__(generation_id, model)
        self._content: list[Json] = []
        self._pieces: dict[str, list[str]] = {}

    def finish(self, usage: Usage) -> bytes:
        return encode(self._message(usage) | self._stop_fields() | {"content": self._content})

    def _start(self, block: Json) -> None:
        self._content.append(dict(block))

    def _add(self, field: str, text: str) -> None:
        self._pieces.setdefault(field, []).append(text)

    def _stop(self) -> None:
        block = self._content[-1]
        block |= {field: "".join(pieces) for field, pieces in self._pieces.items()}
        if "partial_json" in block:
            block["input"] = Raw(block.pop("partial_json"))
        self._pieces = {}
