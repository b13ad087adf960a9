"""Keeps conversations parsed. An agent sends the same history on each turn, plus a little."""

import contextlib
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache, TTLCache
from msgspec import Raw

from gateway import jsontext
from gateway.apis import validation
from gateway.cached_list import CachedList
from gateway.concurrency import quick_lock
from gateway.concurrency.fairness import checkpoint
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

_KEPT_FOR = 600  # seconds
_BODY_SIZES = range(32 * 1024, 8 * 2**20)  # below these there is little to save
_SHORTEST_PREFIX, _SHORTEST_FIELD = 4096, 2048  # bytes
_MOST_FIELDS = 100
_UNSETTLED = 4  # clients move their cache marks, so the last items may come back changed
_SAMPLE = 256  # bytes
_MOST_OPENINGS = 10_000

# An entry holds its text as it came, parsed, and translated.
_BYTES_PER_BYTE, _BYTES_PER_ELEMENT = 6, 200

_SEPARATOR = re.compile(rb"[\s,]*")

# Takes a field's name and text. Returns that field decoded, or nothing if the API does not read it.
DecodeField = Callable[[str, bytes | Raw], Json]


class _Prefix(NamedTuple):
    text: bytes  # of the array, up to where an item starts
    written: list[Raw]
    items: list[Any]
    elements: int


class _Field(NamedTuple):
    text: Raw
    decoded: Json
    elements: int
    results: dict[Hashable, Any]


class _Entry(NamedTuple):
    prefix: _Prefix
    fields: dict[str, _Field]  # the other long ones, such as the tools
    results: dict[Hashable, Any]


_NO_ENTRY = _Entry(_Prefix(b"[", [], [], 0), {}, {})


class _Conversation(CachedList[Any]):
    written: list[Raw]  # the settled items
    rest: bytes  # the others, as an array


def as_written(items: list[Any], array: Raw) -> list[Raw]:
    """The text of each item that was decoded from the array."""
    settled, rest = (items.written, items.rest) if isinstance(items, _Conversation) else ([], array)
    return [*settled, *validation.decode_body(rest, jsontext.ITEMS)]


class PrefixCache:
    """One worker's. It lives in memory only, and gives no organisation another's entry."""

    def __init__(self, size: int) -> None:
        self._entries: TTLCache[Hashable, _Entry] = TTLCache(size, _KEPT_FOR, getsizeof=_size)
        self._openings: LRUCache[int, bool] = LRUCache(_MOST_OPENINGS)
        self._lock = quick_lock()

    def reader(self, organisation: str, api: str, body: bytes, room: int) -> "CachingReader | None":
        """None for a body that begins like no earlier one, which is quicker to parse in one pass."""
        if len(body) not in _BODY_SIZES or len(body) * _BYTES_PER_BYTE > room:
            return None
        opening = hash((organisation, body[:_SAMPLE]))
        with self._lock:
            is_known, self._openings[opening] = opening in self._openings, True
        with contextlib.suppress(jsontext.BadJson):
            if is_known and len(fields := jsontext.decode(body, jsontext.FIELDS)) <= _MOST_FIELDS:
                return CachingReader(fields, self, (organisation, api), room)
        return None

    def find(self, owner: Hashable, array: memoryview) -> _Entry | None:
        for power in range(len(array).bit_length(), _SHORTEST_PREFIX.bit_length() - 1, -1):
            with self._lock:
                entry = self._entries.get(_key(owner, array, power))
            if entry and Raw(array[: len(entry.prefix.text)]) == Raw(entry.prefix.text):
                return entry
        return None

    def replace(self, owner: Hashable, old: _Entry, new: _Entry, room: int) -> None:
        old_key, new_key = (_key(owner, e.prefix.text, len(e.prefix.text).bit_length()) for e in (old, new))
        with self._lock:
            self._entries.pop(old_key, None)
            # One conversation must not push out all the others.
            if len(new.prefix.text) >= _SHORTEST_PREFIX and _size(new) <= room / 2:
                self._entries[new_key] = new
        self.shrink(room)

    def shrink(self, size: int) -> int:
        """Drop the least recently used entries until it has this size. Returns by how much it shrank."""
        with self._lock:
            if (before := self._entries.currsize) <= size:
                return 0
            with contextlib.suppress(KeyError):  # the rest has just expired
                while self._entries.currsize > size:
                    self._entries.popitem()
            return int(before - self._entries.currsize)


class CachingReader(NamedTuple):
    """Decodes one request's fields through the cache."""

    fields: Mapping[str, Raw]
    cache: PrefixCache
    owner: Hashable
    room: int  # for the whole cache

    def read(self, conversation: str, decode: DecodeField) -> Json | None:
        """None for what is unusual or invalid, since only a plain parse can say where a mistake is."""
        array = memoryview(self.fields.get(conversation, b""))
        if bytes(array[:1]) != b"[":
            return None
        try:
            return self._read(conversation, array, decode)
        except InvalidRequest:
            return None

    def _read(self, conversation: str, array: memoryview, decode: DecodeField) -> Json:
        old = self.cache.find(self.owner, array) or _NO_ENTRY
        prefix, rest, items = _extended(
            old.prefix, array, lambda text: decode(conversation, text)[conversation]
        )
        # A longer prefix gets its own results: two requests may continue one conversation differently.
        new = _Entry(prefix, {}, old.results if prefix is old.prefix and prefix.items else dict(old.results))
        values: Json = {}
        for name, text in self.fields.items():
            if name == conversation and old is _NO_ENTRY:  # the later stages wait to see it come back
                values[name] = items
            elif name == conversation:
                values[name] = cached = _Conversation(items, len(prefix.items), new.results)
                cached.written, cached.rest = prefix.written, rest
            elif len(text) < _SHORTEST_FIELD:
                values |= decode(name, text)
            else:
                if not (field := old.fields.get(name)) or field.text != text:
                    copy = bytes(text)
                    field = _Field(Raw(copy), decode(name, copy), jsontext.count_elements(copy), {})
                new.fields[name] = field
                values |= field.decoded
                if isinstance(value := values.get(name), list):
                    values[name] = CachedList(value, len(value), field.results)
        self.cache.replace(self.owner, old, new, self.room)
        return values


def field_decoder(decoder: msgspec.json.Decoder[Any]) -> DecodeField:
    """For an API whose bodies are decoded whole."""

    def decode(name: str, text: bytes | Raw) -> Json:
        decoded: Json = validation.decode_body(b"{%b:%b}" % (jsontext.encode(name), text), decoder)
        return decoded

    return decode


def _extended(
    prefix: _Prefix, array: memoryview, decode: Callable[[bytes], list[Any]]
) -> tuple[_Prefix, bytes, list[Any]]:
    """The prefix, longer if enough has been added since; the text of the other items; and all the items."""
    rest = b"[" + array[len(prefix.text) :]
    if prefix.items and len(items := decode(rest)) < 2 * _UNSETTLED:
        return prefix, rest, prefix.items + items
    position = 1
    for item in validation.decode_body(rest, jsontext.ITEMS)[:-_UNSETTLED]:
        checkpoint()
        position = _skip_separator(rest, position) + len(item)
    if position > 1:
        # Copies, because a Raw keeps the whole of the text that it was decoded from.
        settled, start = rest[:position] + b"]", _skip_separator(rest, position)
        prefix = _Prefix(
            prefix.text + rest[1:start],
            prefix.written + validation.decode_body(settled, jsontext.ITEMS),
            prefix.items + decode(settled),
            prefix.elements + jsontext.count_elements(settled),
        )
        rest = b"[" + rest[start:]
    return prefix, rest, prefix.items + decode(rest)


def _skip_separator(text: bytes, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    assert separator
    return separator.end()


def _key(owner: Hashable, array: bytes | memoryview, power: int) -> Hashable:
    """A sample from the last power of two in a prefix: conversations that begin alike differ by then."""
    end = 2 ** (power - 1)
    return owner, power, bytes(array[end - _SAMPLE : end])


def _size(entry: _Entry) -> int:
    parts: list[_Prefix | _Field] = [entry.prefix, *entry.fields.values()]
    return sum(_BYTES_PER_BYTE * len(part.text) + _BYTES_PER_ELEMENT * part.elements for part in parts)
