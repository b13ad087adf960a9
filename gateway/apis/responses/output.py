"""The items of a reply, and the stream events that tell how they grow."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.apis.sse import named_event
from gateway.jsontext import Json, encode


class PartKind(NamedTuple):
    holder: str  # the item's field that lists such parts
    text_field: str
    part_event: str
    text_event: str
    of_part: Mapping[str, Any] = {}  # what else the SDKs require
    of_text_events: Mapping[str, Any] = {}


PARTS = {
    "output_text": PartKind(
        "content", "text", "content_part", "output_text", {"annotations": []}, {"logprobs": []}
    ),
    "refusal": PartKind("content", "refusal", "content_part", "refusal"),
    "summary_text": PartKind("summary", "text", "reasoning_summary_part", "reasoning_summary_text"),
    "reasoning_text": PartKind("content", "text", "content_part", "reasoning_text"),
}
# A call's text: its field, and its events.
CALL_TEXTS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_FIRST_NUMBER = 2  # after those of the two opening events, which are written later


class Output:
    def __init__(self, *, is_stream: bool) -> None:
        self.items: list[Json] = []
        self.item: Json | None = None  # the last, while it takes text
        self.part_type: str | None = None  # of its open part
        self._is_stream = is_stream
        self._events: list[bytes] = []
        self._number = _FIRST_NUMBER
        self._text: _Text | None = None

    def take(self) -> bytes:
        taken = b"".join(self._events)
        self._events.clear()
        return taken

    def emit(self, type: str, /, **fields: Any) -> None:
        if self._is_stream:
            self._events.append(named_event(fields | {"type": type, "sequence_number": self._number}))
            self._number += 1

    def place(self, at: int | None = None) -> Json:
        """How an event names an item: by default, the last."""
        at = len(self.items) - 1 if at is None else at
        return {"item_id": self.items[at]["id"], "output_index": at}

    def so_far(self) -> list[Json]:
        if text := self._text:
            text.holder[text.field] = "".join(text.pieces)
        return self.items

    def add_item(self, item: Json) -> int:
        self.emit("response.output_item.added", output_index=len(self.items), item=item)
        self.items.append(item)
        return len(self.items) - 1

    def finish_item(self, at: int, item: Json) -> None:
        self.items[at] = item | {"id": self.items[at]["id"]}
        self.emit("response.output_item.done", output_index=at, item=self.items[at])

    def open_item(self, item: Json) -> None:
        self.add_item(item)
        self.item = item

    def open_call_text(self) -> None:
        assert self.item
        self._open_text(self.item, *CALL_TEXTS[self.item["type"]], self.place(), {})

    def open_part(self, type: str) -> None:
        assert self.item
        self._close_text()
        kind, self.part_type = PARTS[type], type
        parts, part = (
            self.item.setdefault(kind.holder, []),
            {"type": type, kind.text_field: ""} | dict(kind.of_part),
        )
        place = self.place() | {f"{kind.holder}_index": len(parts)}
        parts.append(part)
        self.emit(f"response.{kind.part_event}.added", **place, part=part)
        self._open_text(part, kind.text_field, kind.text_event, place, dict(kind.of_text_events))

    def add(self, piece: str) -> None:
        text = self._text
        assert text
        text.pieces.append(piece)
        if self._is_stream:
            self._events.append(b'%b%d,"delta":%b}\n\n' % (text.delta_head, self._number, encode(piece)))
            self._number += 1

    def _close_text(self) -> None:
        if not (text := self._text):
            return
        self.so_far()
        said = {name: text.holder[name] for name in (text.field, "name", "logprobs") if name in text.holder}
        self.emit(f"response.{text.event}.done", **text.place | text.more | said)
        if self.part_type:
            self.emit(f"response.{PARTS[self.part_type].part_event}.done", **text.place, part=text.holder)
        self._text = self.part_type = None

    def close_item(self) -> None:
        self._close_text()
        self.finish_item(len(self.items) - 1, self.items[-1])
        self.item = None

    def _open_text(self, holder: Json, field: str, event: str, place: Json, more: Json) -> None:
        head = named_event({"type": f"response.{event}.delta"} | place | more).removesuffix(b"}\n\n")
        self._text = _Text(holder, field, event, place, more, head + b',"sequence_number":', [])


class _Text(NamedTuple):
    """A part's text or a call's arguments, while they grow."""

    holder: Json
    field: str
    event: str
    place: Json
    more: Json
    delta_head: bytes
    pieces: list[str]
