"""Reads a Messages answer into events. A whole reply is read as the stream that it would have been.

For a Messages client, whatever the events cannot say goes along as an Annotation that holds a stream event.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway import jsontext
from gateway.apis.base import BackendRequest
from gateway.apis.decoder import NOT_AN_ANSWER, Decoder, decode_answer
from gateway.apis.messages import signatures
from gateway.apis.messages.counting import SEALED_CHARACTERS_PER_TOKEN
from gateway.apis.messages.usage import billed
from gateway.apis.sse import DONE, is_keep_alive
from gateway.apis.text_events import TextEvents
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.events import Annotation, BlockStart, CallFragment, End, Signature, Thinking
from gateway.conversation.usage import Usage
from gateway.errors import BackendErrorResponse, BackendFailed
from gateway.jsontext import Json, without

_CONTENT_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_CHARACTERS_PER_TOKEN = 4


class _TextDelta(Struct, tag_field="type", tag="text_delta", forbid_unknown_fields=True, gc=False):
    text: str


class _TextEvent(Struct, tag_field="type", tag="content_block_delta", forbid_unknown_fields=True, gc=False):
    index: int
    delta: _TextDelta


_TEXT_EVENTS = TextEvents(_TextEvent, "delta.text")


@dataclass(slots=True)
class _OpenBlock:
    index: Any
    fields: Json
    extras: Json  # of the event that started it
    is_announced: bool = False
    pieces: dict[str, list[str]] = field(default_factory=dict)  # of what can only go on whole, by field
    events: list[Json] = field(default_factory=list)  # that must wait for it, since it goes on late
    size: int = 0

    def whole(self, name: str) -> str:
        return "".join(self.pieces.get(name, ()))


class MessageDecoder(Decoder):
    def __init__(self, sent: BackendRequest) -> None:
        super().__init__(_TEXT_EVENTS)
        self._sent, self._passes_through = sent, sent.passes_through
        self._block: _OpenBlock | None = None
        self._counts: Json = {}
        self._searches = 0
        self._owes_usage = False  # something was billed that only the final counts tell
        self._end: End | None = None

    @property
    def is_finished(self) -> bool:
        return self._end is not None

    @property
    def buffered(self) -> int:
        return self._framing.buffered + (self._block.size if self._block else 0)

    @property
    def usage(self) -> Usage:
        usage = billed(self._counts)
        # Until the end, the output's count is that of the first moment.
        return usage if self._end else replace(usage, output_tokens=0, searches=self._searches)

    @property
    def has_unseen_cost(self) -> bool:
        """Thinking may be a summary until its signature tells its size, and server tools read more input."""
        is_thinking = bool(self._block and self._block.fields["type"] == "thinking")
        return self._owes_usage or (is_thinking and self._sent.options.backend.profile.reasoning_hidden)

    def _end_answer(self) -> None:
        assert self._end
        self._close()
        self._add(self._end)

    def _read_payload(self, payload: bytes) -> None:
        if payload != DONE and not is_keep_alive(payload):
            self._read_event(decode_answer(payload, jsontext.ANY), payload)

    def _read_event(self, event: Any, payload: bytes) -> None:
        checkpoint()
        match event:
            case {"type": "content_block_delta", "delta": {"type": str()} as delta}:
                self._read_delta(event, delta, len(payload))
            case {"type": "content_block_start", "content_block": {"type": str()} as block}:
                self._open(event.get("index"), block, without(event, "type", "index", "content_block"))
            case {"type": "content_block_stop"}:
                if self._block and self._block.index == event.get("index"):
                    self._close(event)
            case {"type": "message_start", "message": dict(message)}:
                self._count(message.get("usage"))
                self._annotate(event, len(payload))
            case {"type": "message_delta", "delta": dict(delta)}:
                self._count(event.get("usage"))
                self._close()
                self._stop(delta)
                self._annotate(event, len(payload))
            case {"type": "message_stop"}:
                self.is_done = True
                if len(event) > 1:
                    self._annotate(event, len(payload))
            case {"type": "ping"}:
                self._announce()
            case {"type": "error"} | {"error": dict() | str()}:
                raise BackendErrorResponse(payload)
            case {"content": list(blocks)} if self.is_whole:
                self._read_message(event, blocks)
            case {"type": str(kind)} if kind.isprintable() and not self.is_whole:
                if kind.startswith("content_block_") and kind[14:] in ("start", "delta"):
                    raise BackendFailed(NOT_AN_ANSWER)
                if kind not in ("message_start", "message_delta"):
                    self._announce()
                    self._annotate(event, len(payload))
            case _:
                raise BackendFailed(NOT_AN_ANSWER)

    def _read_message(self, message: Json, blocks: list[Any]) -> None:
        self._count(message.get("usage"))
        self._annotate({"type": "message_start", "message": without(message, "content")})
        for index, block in enumerate(blocks):
            self._read_event({"type": "content_block_start", "index": index, "content_block": block}, b"")
        self._close()
        self._stop(message)
        self.is_done = True

    def _count(self, counts: Any) -> None:
        if isinstance(counts, dict):
            # Some servers repeat the prompt's counts as 0.
            self._counts |= {
                name: value for name, value in counts.items() if value or name == "output_tokens"
            }
            if counts.get("input_tokens") == 0 and counts.get("cache_read_input_tokens"):
                self._counts["input_tokens"] = 0

    def _stop(self, fields: Json) -> None:
        reason, sequence = str(fields.get("stop_reason") or "end_turn"), fields.get("stop_sequence")
        if reason == "schema_enforcement_failed" and not self._passes_through:
            raise BackendFailed(f"The back end gave up on its answer: {reason}")
        self._end = End(reason, sequence if isinstance(sequence, str) else None)

    def _open(self, index: Any, fields: Json, extras: Json) -> None:
        self._close()
        self._block = block = _OpenBlock(index, fields, extras)
        kind = fields["type"]
        if kind == "tool_use":
            others = without(fields, "type", "id", "name", "input")
            native = (others, extras, block.events) if self._passes_through else None
            id, name = str(fields.get("id") or ""), str(fields.get("name") or "")
            self._add(CallFragment(_whole_number(index), id, name, native=native))
            block.is_announced = True
        elif kind in ("text", "thinking"):
            for name in (kind, "signature"):
                if isinstance(text := fields.get(name), str) and text:
                    self._add_content(name, text, index)
        elif kind == "redacted_thinking":
            self._owes_usage |= self._passes_through  # no Signature stands for it then
        else:
            self._owes_usage |= kind in ("server_tool_use", "mcp_tool_use", "compaction")
            self._searches += kind == "web_search_tool_result" and isinstance(fields.get("content"), list)
            if "input" not in fields:
                self._announce()

    def _announce(self) -> None:
        """Put off while it has no content, since until then another back end can still be asked."""
        if not (block := self._block) or block.is_announced:
            return
        kind = block.fields["type"]
        if "input" in block.fields or kind == "redacted_thinking":  # these go on whole, when they end
            return
        block.is_announced, self._read_texts = True, _TEXT_EVENTS.texts if kind == "text" else None
        if self._passes_through:
            blank = {"text": {"text": ""}, "thinking": {"thinking": "", "signature": ""}}.get(kind, {})
            self._add(BlockStart(block.fields | blank, block.extras))

    def _read_delta(self, event: Json, delta: Json, size: int) -> None:
        name = _CONTENT_FIELDS.get(delta["type"])
        if name and isinstance(text := delta.get(name), str):
            self._add_content(name, text, event.get("index"))
            if len(event) <= 3 and not any(without(delta, "type", name).values()):
                return
            event["delta"] = delta | {name: ""}
        self._announce()
        if self._block and "input" in self._block.fields:
            self._block.events.append(event)
            self._block.size += size
        else:
            self._annotate(event, size)

    def _add_content(self, name: str, text: str, index: Any) -> None:
        if not text:
            return
        self._announce()
        block = self._block if self._block and self._block.index == index else None
        kind = block.fields["type"] if block else None
        if block and name != "text":
            is_kept = kind != "tool_use"
            block.pieces.setdefault(name, []).extend([text] if is_kept else [])
            block.size += len(text) * is_kept
        if name == "text":
            self._text.append(text)
        elif name == "thinking":
            last = self._events[-1] if self._events and not self._text else None
            if isinstance(last, Thinking) and len(last.text) < 4096:
                last.text += text
            else:
                self._add(Thinking(text))
        elif name == "partial_json" and kind in ("tool_use", None):  # llama.cpp leaves earlier calls open
            self._add(CallFragment(_whole_number(index), arguments=text))

    def _close(self, event: Json | None = None) -> None:
        if not (block := self._block):
            return
        kind, extras = block.fields["type"], without(event or {}, "type", "index")
        if kind != "text" or extras:
            self._announce()
        self._block = self._read_texts = None
        if kind == "tool_use":
            if "partial_json" not in block.pieces:
                arguments = jsontext.encode(block.fields.get("input") or {}).decode()
                self._add(CallFragment(_whole_number(block.index), arguments=arguments))
        elif kind == "redacted_thinking":
            self._add_redacted(block)
        elif kind not in ("text", "thinking") and not block.is_announced and self._passes_through:
            if arguments := jsontext.compact_object(block.whole("partial_json")) or "":
                block.fields["input"] = msgspec.Raw(arguments)
            self._add(BlockStart(block.fields, block.extras))
        block.events += [event] if event and extras else []
        for each in block.events if kind != "tool_use" else ():  # a call takes its own along
            self._annotate(each)
        if kind == "thinking":
            thought, signed = block.whole("thinking"), block.whole("signature")
            value = signatures.for_client(
                self._sent, {"type": kind, "thinking": thought, "signature": signed}
            )
            self._add(Signature(value, _hidden_tokens(signed, thought)))

    def _add_redacted(self, block: _OpenBlock) -> None:
        data = str(block.fields.get("data") or "")
        value = signatures.for_client(self._sent, {"type": "redacted_thinking", "data": data})
        if self._passes_through:
            self._add(BlockStart(block.fields | {"data": value}, block.extras))
        else:
            self._add(Signature(value, _hidden_tokens(data, "")))

    def _annotate(self, event: Json, size: int = 0) -> None:
        if self._passes_through:
            self._add(Annotation(event, size))


def _hidden_tokens(sealed: str, shown: str) -> int:
    """A signature holds the whole of the reasoning, encrypted."""
    return max(len(sealed) // SEALED_CHARACTERS_PER_TOKEN - len(shown) // _CHARACTERS_PER_TOKEN, 0)


def _whole_number(index: Any) -> int | None:
    return index if isinstance(index, int) else None
