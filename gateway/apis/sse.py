"""Cuts a back end's body into JSON chunks: the data of each server-sent event, or one whole reply."""

import codecs
import itertools
import re

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.errors import BackendFailed
from gateway.jsontext import LARGEST_BODY, MOST_ELEMENTS

DONE = b"[DONE]"
_NAMED_EVENT = re.compile(rb"\n\nevent: (?!error\n)[\w.]++\ndata: ")
# What a read brings while a model writes: one event, of one line, with no half of a surrogate pair.
PLAIN_EVENT = re.compile(rb"(?:event: (?!error\n)[\w.]++\n)?data: ((?:[^\r\n\\]++|\\(?!u[dD]))*+)\n\n")
_RETURN = ord("\r")  # as a number, which `in` finds several times faster
_BACKSLASH = ord("\\")
_SIGN_OF_TROUBLE = re.compile(
    rb"[{}]|err|fail|exception|time.?d?.?out|invalid|unavail|denied|limit|overload|exceed|abort|bad gateway",
    re.IGNORECASE,
)
_FIRST_HALF = re.compile(rb'\\u[dD][89abAB][0-9a-fA-F]{2}(?=")')
_SECOND_HALF = re.compile(rb'(:\s?")(\\u[dD][c-fC-F][0-9a-fA-F]{2})')


def is_keep_alive(data: bytes) -> bool:
    """Whether an event's data is a word or number that a server or proxy sent to keep the line open."""
    return len(data) < 100 and data != DONE and not _SIGN_OF_TROUBLE.search(data)


class Framing:
    def __init__(self) -> None:
        self.is_whole: bool | None = None  # by the first bytes, since content types are not reliable
        self._pending = bytearray()  # an unfinished event, or all of a whole reply
        self._after_return = self._is_between_events = False
        self._half_pair = b""  # a chunk with a string that ends in half a surrogate pair

    @property
    def buffered(self) -> int:
        return len(self._pending) + len(self._half_pair)

    def feed(self, data: bytes) -> list[bytes]:
        if self._is_between_events and (event := PLAIN_EVENT.fullmatch(data)):
            return [event[1]]
        chunks = self._split(data)
        self._is_between_events = self.is_whole is False and not (self.buffered or self._after_return)
        return chunks

    def _split(self, data: bytes) -> list[bytes]:
        pending = self._pending
        if self.is_whole is None and not (data := self._detect(data)):
            return []
        if not self.is_whole and (self._after_return or _RETURN in data):
            data = self._with_plain_line_ends(data)
        if pending or self.is_whole:
            pending += data
            if len(pending) > LARGEST_BODY:
                raise BackendFailed(f"The back end sent more than {LARGEST_BODY // 2**20} MiB in one piece.")
            if self.is_whole or pending.find(b"\n\n", -len(data) - 1) < 0:
                return []
            data = self._take_pending()
        events, _, rest = data.rpartition(b"\n\n")
        pending += rest
        chunks = events[6:].split(b"\n\ndata: ") if events[:6] == b"data: " else []
        if not chunks or events.count(b"\n") != 2 * len(chunks) - 2:  # the usual is a line each
            chunks = _named(events)
        if self._half_pair or (_BACKSLASH in events and _FIRST_HALF.search(events)):
            return self._with_whole_pairs(chunks)
        return chunks

    def end(self) -> list[bytes]:
        rest = self._take_pending()
        return [rest] if self.is_whole else [*self._with_whole_pairs([_data(rest)]), self._half_pair]

    def _with_whole_pairs(self, chunks: list[bytes]) -> list[bytes]:
        """Servers that cut text in UTF-16 split an emoji over two chunks. The first gets both halves."""
        ready = []
        for chunk in chunks:
            checkpoint()
            if self._half_pair:
                if is_keep_alive(chunk):
                    continue
                if second := _SECOND_HALF.search(chunk):
                    self._half_pair = _with_second_half(self._half_pair, second[2])
                    chunk = _SECOND_HALF.sub(rb"\1", chunk)
                ready.append(self._half_pair)
            self._half_pair = chunk if _FIRST_HALF.search(_without_escaped_backslashes(chunk)) else b""
            ready += [] if self._half_pair else [chunk]
        return ready

    def _take_pending(self) -> bytes:
        data = bytes(self._pending)
        self._pending.clear()
        if (
            len(data) > MOST_ELEMENTS
            and max(jsontext.count_elements(data), data.count(b"\n")) > MOST_ELEMENTS
        ):
            raise BackendFailed(
                f"The back end sent more than {MOST_ELEMENTS:,} keys and values in one piece."
            )
        return data

    def _detect(self, data: bytes) -> bytes:
        data = bytes(self._pending) + data
        self._pending.clear()
        if codecs.BOM_UTF8.startswith(data):
            self._pending += data
            return b""
        if data := data.removeprefix(codecs.BOM_UTF8).lstrip():
            self.is_whole = data[0] in b"{["
        return data

    def _with_plain_line_ends(self, data: bytes) -> bytes:
        if self._after_return:
            data = data.removeprefix(b"\n")  # the rest of a CRLF
        self._after_return = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _named(events: bytes) -> list[bytes]:
    chunks = _NAMED_EVENT.split(b"\n\n" + events)  # as usual: a name, and a line of data
    if not chunks[0] and events.count(b"\n") == 3 * len(chunks) - 5:
        return chunks[1:]
    return [_data(event) for event in events.split(b"\n\n")]


def _without_escaped_backslashes(chunk: bytes) -> bytes:
    """Of the same length, and each backslash that is left begins an escape."""
    return chunk.replace(b"\\\\", b"__")


def _with_second_half(chunk: bytes, half: bytes) -> bytes:
    ends = [first.end() for first in _FIRST_HALF.finditer(_without_escaped_backslashes(chunk))]
    return half.join(chunk[start:end] for start, end in itertools.pairwise([0, *ends, len(chunk)]))


def _data(event: bytes) -> bytes:
    """An event's data, which is empty for a comment."""
    fields = [line.partition(b":")[::2] for line in event.split(b"\n")]
    data = b"\n".join(value for name, value in fields if name in (b"data", b"error")).strip()
    # Older llama.cpp has a field named `error`.
    if any(name == b"error" or (name, value.strip()) == (b"event", b"error") for name, value in fields):
        return b'{"error":%b}' % (data if data.startswith(b"{") else b'"unreadable error"')
    return data


def named_event(data: jsontext.Json) -> bytes:
    """An event for a client, named after its type."""
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), jsontext.encode(data))
