"""Writes a reply's blocks: as events while they come, or as one message at the end."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec import Raw

from gateway.errors import GatewayError
from gateway.jsontext import encode
from gateway.translate.reader import Usage
from gateway.translate.terms import Json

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


def event(data: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), encode(data))


PING = event({"type": "ping"})
NO_USAGE = Usage(0, 0, 0, 0, estimated=False)


def error_body(error: GatewayError, generation_id: str) -> Json:
    return {
        "type": "error",
        "error": {"type": error.type, "message": error.message},
        "request_id": generation_id,
    }


def message_start(generation_id: str, model: str) -> bytes:
    return event({"type": "message_start", "message": _message(generation_id, model, NO_USAGE)})


def _message(generation_id: str, model: str, usage: Usage) -> Json:
    return {
        "id": f"msg_{generation_id}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(usage),
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
    }


class Blocks(ABC):
    """One block is open at a time, and none opens before it has content."""

    def __init__(self, sign: Callable[[], str]) -> None:
        self.open: str | None = None
        self._sign = sign
        self._postponed: dict[str, list[str]] = {"thinking": [], "text": []}

    def write(self, kind: str, text: str) -> None:
        """Add `text` or `thinking`. While a call is going out, it waits for the end."""
        if not text:
            return
        if self.open == "tool_use":
            self._postponed[kind].append(text)
            return
        if self.open != kind:
            self.ensure(kind)
        self._add(kind, text)

    def ensure(self, kind: str) -> None:
        if self.open != kind:
            self._begin({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))

    def tool_use(self, id: str, name: str) -> None:
        self._begin({"type": "tool_use", "id": id, "name": name, "input": {}})

    def arguments(self, text: str) -> None:
        if text:
            self._add("partial_json", text)

    def _close(self) -> None:
        if self.open == "thinking":
            self._add("signature", self._sign())
        if self.open:
            self._stop()
        self.open = None

    def take(self) -> bytes:
        return b""

    def finish(self, stop_reason: str, stop_sequence: str | None, usage: Usage) -> bytes:
        self._close()
        for kind, pieces in self._postponed.items():
            if (text := "".join(pieces)).strip():
                self.write(kind, text)
                self._close()
        return self._end({"stop_reason": stop_reason, "stop_sequence": stop_sequence}, usage)

    @abstractmethod
    def _end(self, stop: Json, usage: Usage) -> bytes: ...

    def _begin(self, block: Json) -> None:
        self._close()
        self.open = block["type"]
        self._start(block)

    @abstractmethod
    def _start(self, block: Json) -> None: ...

    @abstractmethod
    def _add(self, field: str, text: str) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...


class EventStream(Blocks):
    def __init__(self, sign: Callable[[], str]) -> None:
        super().__init__(sign)
        self._events: list[bytes] = []
        self._index = -1

    def take(self) -> bytes:
        taken = b"".join(self._events)
        self._events.clear()
        return taken

    def _end(self, stop: Json, usage: Usage) -> bytes:
        self._events.append(event({"type": "message_delta", "delta": stop, "usage": _usage(usage)}))
        self._events.append(event({"type": "message_stop"}))
        return self.take()

    def _start(self, block: Json) -> None:
        self._index += 1
        self._events.append(
            event({"type": "content_block_start", "index": self._index, "content_block": block})
        )

    def _add(self, field: str, text: str) -> None:
        self._events.append(_DELTAS[field] % (self._index, encode(text)))

    def _stop(self) -> None:
        self._events.append(event({"type": "content_block_stop", "index": self._index}))


class WholeMessage(Blocks):
    def __init__(self, sign: Callable[[], str], generation_id: str, model: str) -> None:
        super().__init__(sign)
        self._generation_id, self._model = generation_id, model
        self._content: list[Json] = []
        self._pieces: dict[str, list[str]] = {}

    def _end(self, stop: Json, usage: Usage) -> bytes:
        return encode(_message(self._generation_id, self._model, usage) | stop | {"content": self._content})

    def _start(self, block: Json) -> None:
        self._content.append(block)

    def _add(self, field: str, text: str) -> None:
        self._pieces.setdefault(field, []).append(text)

    def _stop(self) -> None:
        block = self._content[-1]
        block |= {field: "".join(pieces) for field, pieces in self._pieces.items()}
        if "partial_json" in block:
            block["input"] = Raw(block.pop("partial_json"))
        self._pieces = {}
