"""Writes a Responses reply: as events while it comes, or as one response at the end."""

from collections.abc import Iterable, Mapping

from msgspec import Raw

from gateway import jsontext
from gateway.apis.responses import web_search
from gateway.apis.responses.body import Callee
from gateway.apis.responses.envelope import Envelope
from gateway.apis.responses.natives import ItemEnd, OtherEvent, OtherItem, PartStart
from gateway.apis.responses.output import CALL_TEXTS, Output
from gateway.apis.responses.toolset import WEB_SEARCH
from gateway.apis.sse import named_event
from gateway.concurrency.fairness import checkpoint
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
from gateway.jsontext import Json

_TEXTS, _THOUGHTS = ("output_text", "refusal"), ("summary_text", "reasoning_text")
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}


class ResponseWriter:
    is_stream = False

    def __init__(self, envelope: Envelope, callees: Mapping[str, Callee]) -> None:
        self._envelope, self._callees = envelope, callees
        self._output = Output(is_stream=self.is_stream)
        self._end = End("end_turn")
        self._call_ids = 0
        self._item_ids: set[str] = set()
        self._running: dict[int | str, int] = {}  # the place of each provider's tool that is at work
        self._key: int | None = None  # of the open item, if a Responses back end made it
        self._next_part: PartStart | None = None  # it opens only once it has content
        self._item_ends: dict[int, ItemEnd] = {}

    @property
    def ping(self) -> bytes:
        """Codex takes no comment for a sign of life, and SDKs adopt this event's response as it stands."""
        self._output.emit("response.in_progress", response=self._envelope.in_progress(self._output.so_far()))
        return self._output.take()

    def new_call_id(self) -> str:
        self._call_ids += 1
        return f"call_{self._envelope.generation_id}_{self._call_ids - 1}"

    def opening(self) -> bytes:
        response = Raw(jsontext.encode(self._envelope.in_progress([])))
        return b"".join(
            named_event({"type": type, "sequence_number": number, "response": response})
            for number, type in enumerate(("response.created", "response.in_progress"))
        )

    def write(self, events: Iterable[Event]) -> bytes:
        output = self._output
        for event in events:
            if isinstance(event, Text):
                if output.part_type not in _TEXTS or self._next_part:
                    self._open_part("message", _TEXTS)
                output.add(event.text)
            elif isinstance(event, Thinking):
                if output.part_type not in _THOUGHTS or self._next_part:
                    self._open_part("reasoning", _THOUGHTS)
                output.add(event.text)
            else:
                checkpoint()
                self._write_other(event)
        return output.take()

    def finish(self, usage: Usage) -> bytes:
        return jsontext.encode(self._envelope.finished(self._output.items, self._end, usage))

    def fail(self, error: GatewayError) -> bytes:
        self._output.emit("response.failed", response=self._envelope.failed(self._output.so_far(), error))
        return self._output.take()

    def _write_other(self, event: Event) -> None:
        match event:
            case Signature(value=value) if value:
                self._enter("reasoning", _THOUGHTS)
                self._output.items[-1]["encrypted_content"] = value
                self._close()
            case ToolCall():
                self._open_call(event)
            case Arguments(text=text):
                self._output.add(text)
            case BlockStart(native=PartStart() as start):
                self._next_part = start
            case BlockStart(block=block, native=OtherItem() as other):
                self._write_other_item(block["item"], other)
            case BlockStart(block=block):
                self._write_block(block)
            case Annotation(native=ItemEnd() as end):
                self._item_ends[end.key] = end
            case Annotation(native=OtherEvent(key, fields)):
                self._write_other_event(key, fields)
            case End():
                self._write_end(event)

    def _open_part(self, item_type: str, kinds: tuple[str, str]) -> None:
        self._output.open_part(self._enter(item_type, kinds))

    def _enter(self, item_type: str, kinds: tuple[str, str]) -> str:
        """Makes sure that the right item is open. Returns the type of the part that comes next."""
        start, self._next_part, item = self._next_part, None, self._output.item
        if start and start.kind not in kinds:
            start = None
        if not item or item["type"] != item_type or (start and start.key != self._key):
            is_message = item_type == "message"
            blank = (
                {"role": "assistant", "status": "in_progress", "content": []}
                if is_message
                else {"summary": []}
            )
            self._open({"type": item_type} | (start.fields if start else {}) | blank, start and start.key)
        return start.kind if start else kinds[0]

    def _open_call(self, call: ToolCall) -> None:
        native = call.native if isinstance(call.native, dict) else {}
        callee = self._callees.get(call.name) or Callee("function_call", call.name)
        item: Json = {"type": callee.item_type, "call_id": call.id, "status": "in_progress"}
        if callee.item_type == "tool_search_call":
            arguments = Raw(jsontext.compact_object(call.arguments or "") or "{}")
            self._open(item | {"execution": "client", "arguments": arguments})
            return
        item |= {"name": callee.name} | ({"namespace": callee.namespace} if callee.namespace else {}) | native
        self._open(item | {CALL_TEXTS[item["type"]][0]: ""})
        self._output.open_call_text()
        if text := call.arguments:
            self._output.add(_custom_input(text) if item["type"] == "custom_tool_call" else text)

    def _write_other_item(self, item: Json, other: OtherItem) -> None:
        if other.key not in self._running:
            self._start_running(other.key, item)
        if other.is_done:
            self._output.finish_item(self._running.pop(other.key), item)

    def _write_block(self, block: Json) -> None:
        output = self._output
        if block["type"] == "server_tool_use" and block.get("name") == WEB_SEARCH:
            at = self._start_running(block["id"], web_search.started(block))
            for stage in ("in_progress", "searching"):
                output.emit(f"response.web_search_call.{stage}", **output.place(at))
        elif block["type"] == "web_search_tool_result" and block.get("tool_use_id") in self._running:
            at = self._running.pop(block["tool_use_id"])
            if (item := web_search.finished(output.items[at], block))["status"] == "completed":
                output.emit("response.web_search_call.completed", **output.place(at))
            output.finish_item(at, item)
        elif block["type"] != "text" or output.part_type not in _TEXTS:  # citations split a text into blocks
            self._close()

    def _write_other_event(self, key: int | None, fields: Json) -> None:
        if key is None:
            self._output.emit(fields["type"], **fields)
        elif key == self._key or key in self._running:
            self._output.emit(fields["type"], **fields | self._output.place(self._running.get(key)))

    def _start_running(self, key: int | str, item: Json) -> int:
        self._close()
        self._running[key] = at = self._output.add_item(self._identified(item))
        return at

    def _open(self, item: Json, key: int | None = None) -> None:
        self._close()
        self._key = key
        self._output.open_item(self._identified(item))

    def _identified(self, item: Json) -> Json:
        """SDKs refuse a response in which an id repeats."""
        if not isinstance(id := item.get("id"), str) or id in self._item_ids:
            prefix = _ID_PREFIXES.get(item["type"], "item")
            id = f"{prefix}_{self._envelope.generation_id}_{len(self._output.items)}"
        self._item_ids.add(id)
        return item | {"id": id}

    def _close(self, status: str = "completed") -> None:
        if not (item := self._output.item):
            return
        if self._key is not None and (end := self._item_ends.pop(self._key, None)):
            for part, more in zip(item.get("content", ()), end.parts, strict=False):
                part |= more
            item |= end.fields
        if "status" in item:
            item["status"] = status
        self._output.close_item()
        self._key = None

    def _write_end(self, end: End) -> None:
        self._end = end
        self._close("incomplete" if end.is_cut_off and end.reason != "refusal" else "completed")
        for at in self._running.values():
            self._output.finish_item(at, self._output.items[at] | {"status": "incomplete"})
        self._running.clear()


class ResponseStreamWriter(ResponseWriter):
    is_stream = True

    def finish(self, usage: Usage) -> bytes:
        response = self._envelope.finished(self._output.items, self._end, usage)
        self._output.emit(f"response.{response['status']}", response=response)
        return self._output.take()


def _custom_input(arguments: str) -> str:
    """A custom tool's text, from the function call that stood for it. The call may have been cut off."""
    for ending in ("", "}", '"}'):
        try:
            match jsontext.decode((arguments + ending).encode(), jsontext.ANY):
                case {"input": str(text)}:
                    return text
        except jsontext.BadJson:
            continue
    return arguments
