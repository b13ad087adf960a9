"""Reads a Responses answer into events. A whole reply is read as the last event of a stream."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from gateway import jsontext
from gateway.apis.base import BackendRequest
from gateway.apis.decoder import Decoder, decode_answer
from gateway.apis.responses import reasoning, wire
from gateway.apis.responses.natives import ItemEnd, OtherEvent, OtherItem, PartStart
from gateway.apis.responses.output import CALL_TEXTS, PARTS
from gateway.apis.responses.toolset import flat_name
from gateway.apis.responses.wire import OutputItem, OutputPart, StreamEvent
from gateway.apis.sse import DONE, is_keep_alive
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import present
from gateway.conversation.events import Annotation, BlockStart, CallFragment, End, Signature, Text, Thinking
from gateway.conversation.usage import Usage
from gateway.errors import BackendFailed
from gateway.jsontext import Json, others

_TEXT_DELTAS = {f"response.{kind.text_event}.delta": type for type, kind in PARTS.items()}
_CALL_DELTAS = {f"response.{event}.delta": type for type, (_, event) in CALL_TEXTS.items()}
_LAST_EVENTS = {f"response.{status}": status for status in ("completed", "incomplete", "failed")}
# These tell nothing that the deltas and the finished items do not.
_REPEATS = frozenset(
    {"response.created", "response.queued", "response.in_progress", "keepalive", "ping"}
    | {delta.replace(".delta", ".done") for delta in (*_TEXT_DELTAS, *_CALL_DELTAS)}
    | {f"response.{kind.part_event}.{stage}" for kind in PARTS.values() for stage in ("added", "done")}
)
_THOUGHTS = ("summary_text", "reasoning_text")
_CONTENT = frozenset(
    {"content", "summary", "encrypted_content", "status", "role", "arguments", "input", "call_id"}
)
# Of a response: the gateway's to set, echoes of a request that may have been masked, or the operator's own.
_NOT_PASSED = frozenset(
    {"output", "usage", "instructions", "tools", "text", "metadata", "input", "output_text"}
    | {"prompt_cache_key", "user", "safety_identifier"}
)
_MOST_ITEMS = 10_000


@dataclass(slots=True)
class _Progress:
    """How much of one item has been read."""

    key: int
    type: str
    id: str | None
    fields: Json  # for a Responses client
    read: int = 0  # characters
    is_named: bool = False  # of a call
    is_done: bool = False


def _more_text(last: StreamEvent, item: _Progress, payloads: Iterator[bytes]) -> Iterator[str]:
    for event in map(wire.EVENT.decode, payloads):
        text, event.delta = event.delta, None
        if not (text and type(text) is str and event == last):
            raise ValueError("It differs from the last event in more than its text")
        item.read += len(text)
        yield text


class ResponsesDecoder(Decoder):
    def __init__(self, sent: BackendRequest) -> None:
        super().__init__()
        self._options, self._passes_through = sent.options, sent.passes_through
        # A client that neither thinks nor calls tools expects its text first, and can do without the state.
        self._needs_state = sent.passes_through or bool(sent.tools) or "reasoning" in sent.body
        self._cap = sent.body.get("max_output_tokens")
        self._items: list[_Progress] = []
        self._by_place: dict[int | str | None, _Progress] = {}  # by output_index, and by id
        self._part: tuple[_Progress, str, int] | None = None
        self._counts, self._searches = Usage(), 0
        self._end, self._has_response = End("end_turn"), False

    @property
    def is_finished(self) -> bool:
        return self._has_response

    @property
    def usage(self) -> Usage:
        return replace(self._counts, searches=self._searches) if self._searches else self._counts

    def _end_answer(self) -> None:
        self._add(self._end)

    def _read_payload(self, payload: bytes) -> None:
        self._read_texts = None
        if payload == DONE:
            self.is_done = True
        elif self.is_whole:
            self._read_response(payload, None)
        elif payload[:1] == b"{" or not is_keep_alive(payload):
            event = decode_answer(payload, wire.EVENT)
            if (kind := _TEXT_DELTAS.get(event.type)) and isinstance(event.delta, str):
                item = self._item_of(event, "reasoning" if kind in _THOUGHTS else "message")
                self._add_text(item, kind, event.summary_index or event.content_index, event.delta)
                if event.delta:
                    self._read_texts = functools.partial(_more_text, replace(event, delta=None), item)
            elif event.type not in _REPEATS:
                checkpoint()
                self._read_event(event, payload)

    def _read_event(self, event: StreamEvent, payload: bytes) -> None:
        if (type := _CALL_DELTAS.get(event.type)) and isinstance(event.delta, str):
            self._add_arguments(self._item_of(event, type), event.delta)
        elif event.type in ("response.output_item.added", "response.output_item.done"):
            if present(event.item):
                self._read_item(event.item, event.output_index, is_done=event.type.endswith("done"))
        elif status := _LAST_EVENTS.get(event.type):
            self._read_response(event.response or b"{}", status)
        elif event.error or event.type == "error":
            raise wire.failure(event.error or decode_answer(payload, jsontext.ANY))
        elif self._passes_through and event.type and event.type.isprintable():
            self._pass_event(event, payload)

    def _pass_event(self, event: StreamEvent, payload: bytes) -> None:
        if self._options.backend.mask and event.type.endswith((".delta", ".done")):
            return  # its text may hold placeholders; the finished item has the same text, restored
        item = self._find(event.output_index, event.item_id)
        other = OtherEvent(item.key if item else None, decode_answer(payload, jsontext.ANY))
        self._add(Annotation(other, len(payload)))

    def _read_response(self, payload: bytes | Raw, status: str | None) -> None:
        response = decode_answer(payload, wire.RESPONSE)
        if response.usage:
            self._counts = response.usage.read()
        statuses = {status, response.status} - {None}
        if response.error or not statuses <= {"completed", "incomplete"}:
            raise wire.failure(response.error or f"The response is {response.status or status}.")
        if response.output is None and not status:
            raise BackendFailed("The back end's reply has no output.")
        if not self._items or not all(item.is_done for item in self._items):  # some streams skip events
            has_places = not self._items or 0 in self._by_place
            for at, item in enumerate(response.output or ()):
                checkpoint()
                self._read_item(item, at if has_places else None, is_done=True)
        details = None
        # llama.cpp calls an answer complete even when the cap has cut it off.
        is_at_cap = self._counts.output_tokens == self._cap and not self._options.backend.profile.hosted
        if "incomplete" in statuses or is_at_cap:
            details = response.incomplete_details or {"reason": "max_output_tokens"}
            self._end.reason = "refusal" if details.get("reason") == "content_filter" else "max_tokens"
        if self._passes_through:
            self._end.native = _parsed_others(payload, _NOT_PASSED) | {"incomplete_details": details}
        self.is_done = self._has_response = True

    def _find(self, index: int | None, id: str | None) -> _Progress | None:
        """llama.cpp sends no index, and some proxies give each event another id."""
        return self._by_place.get(id if index is None else index)

    def _item_of(self, event: StreamEvent, type: str) -> _Progress:
        if item := self._find(event.output_index, event.item_id):
            return item
        if event.output_index is None and self._items and self._items[-1].type == type:
            return self._items[-1]
        return self._begin(type, event.output_index, event.item_id, {})

    def _begin(self, type: str, index: int | None, id: str | None, fields: Json) -> _Progress:
        if len(self._items) >= _MOST_ITEMS or len(id or "") > 1024:
            raise BackendFailed(f"The back end sent more than {_MOST_ITEMS:,} items, or an endless id.")
        self._end_plain_reasoning()
        self._items.append(item := _Progress(len(self._items), type, id, fields))
        if type == "custom_tool_call":
            self._add(CallFragment(item.key, arguments='{"input":"'))
        self._by_place |= {place: item for place in (index, id) if place is not None}
        return item

    def _read_item(self, raw: Raw, index: int | None, *, is_done: bool) -> None:
        given = decode_answer(raw, wire.ITEM)
        is_known = given.type in ("message", "reasoning", *CALL_TEXTS)
        fields = _parsed_others(raw, _CONTENT) if self._passes_through and is_known else {}
        place = given.id or given.call_id
        item = self._find(index, place) if is_done else None
        if item is None or item.type != given.type:
            item = self._begin(given.type, index, place, fields)
        if item.is_done:
            return
        item.is_done = is_done
        if given.type in CALL_TEXTS:
            self._read_call(item, given, fields)
        elif is_known and is_done:
            self._finish_text(item, given, raw, fields)
        elif not is_known:
            self._searches += is_done and given.type == "web_search_call" and given.status != "failed"
            if self._passes_through:
                block = {
                    "type": "responses:item",
                    "item": {"type": given.type} | decode_answer(raw, jsontext.ANY),
                }
                self._add(BlockStart(block, OtherItem(item.key, is_done)))
                self._part = None

    def _read_call(self, item: _Progress, given: OutputItem, fields: Json) -> None:
        """To the rules, a custom tool's call is that of a function whose one argument is the text."""
        is_custom = item.type == "custom_tool_call"
        if given.name and not item.is_named:
            item.is_named, name = True, flat_name(given.namespace, given.name)
            self._add(CallFragment(item.key, given.call_id, name, native=fields or None))
        if item.is_done:
            text = (given.input if is_custom else given.arguments) or ""
            text = text if isinstance(text, str) else jsontext.encode(text).decode()
            self._add_arguments(item, text[item.read :])
            if is_custom and given.status != "incomplete":
                self._add(CallFragment(item.key, arguments='"}'))

    def _add_arguments(self, item: _Progress, text: str) -> None:
        if text:
            item.read += len(text)
            escaped = jsontext.encode(text)[1:-1].decode() if item.type == "custom_tool_call" else text
            self._add(CallFragment(item.key, arguments=escaped))

    def _finish_text(self, item: _Progress, given: OutputItem, raw: Raw, fields: Json) -> None:
        usual = "reasoning_text" if item.type == "reasoning" else "output_text"
        streamed = item.read
        for parts, default in ((given.summary, "summary_text"), (given.content, usual)):
            for at, part in enumerate(
                [OutputPart(default, parts)] if isinstance(parts, str) else parts or ()
            ):
                checkpoint()
                kind, text = "refusal" if part.type == "refusal" else default, part.text or part.refusal or ""
                self._add_text(item, kind, at, text[streamed:])  # what no delta has brought
                streamed = max(streamed - len(text), 0)
        if self._passes_through:
            content = _parsed_others(raw, ()).get("content")
            parts_fields = [
                others(part, ("type", "text", "refusal")) for part in content or () if isinstance(part, dict)
            ]
            self._add(Annotation(ItemEnd(item.key, others(fields, ("id",)), parts_fields), len(raw)))
        if item.type == "reasoning" and given.encrypted_content:
            self._sign(item, given.id, given.encrypted_content)
        elif self._part and self._part[0] is item:
            self._end_plain_reasoning()

    def _sign(self, item: _Progress, id: str | None, encrypted: str) -> None:
        shown = item.read
        if not self._part or self._part[0] is not item:
            self._start_part(item, "summary_text", 0)
        if self._passes_through and self._options.backend.bare_signer == self._options.backend.name:
            value = encrypted
        else:
            value = reasoning.sign(self._options, id, encrypted) if shown or self._needs_state else ""
        self._add(Signature(value, max(reasoning.hidden_tokens(encrypted) - shown // 4, 0)))
        self._part = None

    def _end_plain_reasoning(self) -> None:
        """Own servers take their reasoning back as text. llama.cpp ends the item only after the answer."""
        if self._part and self._part[1] == "reasoning_text" and not self._passes_through:
            self._add(Signature(reasoning.sign(self._options, None, None)))
            self._part = None

    def _add_text(self, item: _Progress, kind: str, index: int, text: str) -> None:
        if not text:
            return
        part = self._part
        if not part or part[0] is not item or part[1] != kind or part[2] != index:
            self._start_part(item, kind, index)
        item.read += len(text)
        self._text.append(text)

    def _start_part(self, item: _Progress, kind: str, index: int) -> None:
        self._end_text()
        is_thought, continues = kind in _THOUGHTS, self._part and self._part[0] is item
        block = (
            {"type": "thinking", "thinking": "", "signature": ""}
            if is_thought
            else {"type": "text", "text": ""}
        )
        if self._passes_through:
            self._add(BlockStart(block, PartStart(item.key, item.fields, kind)))
        elif continues:
            self._text += ["\n\n"] if is_thought else []
        elif (
            item.key
            and self._items[item.key - 1].type != "reasoning"
            and (self._needs_state or not is_thought)
        ):
            self._add(BlockStart(block))
        if kind == "refusal":
            self._end.reason = "refusal"
        self._part, self._text_type = (item, kind, index), Thinking if is_thought else Text


def _parsed_others(payload: bytes | Raw, known: Collection[str]) -> Json:
    return others(decode_answer(payload, jsontext.ANY), known)
