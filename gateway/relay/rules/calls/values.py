"""Takes the quotes off values that the tool's schema does not allow to be strings."""

import re
from dataclasses import dataclass
from typing import Any

from gateway.concurrency.fairness import checkpoint
from gateway.relay.rules import model_json
from gateway.relay.rules.calls.shapes import Shapes

_MARK = re.compile(r'["{}\[\],]')
_IN_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x1f]")
_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)}
_WHOLE_NUMBER = re.compile(r"(-?\d++)(?:\.0++)?")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}  # as Python spells them, too
_TYPE_NAMES = {dict: "object", list: "array", bool: "boolean", bytes: "number", type(None): "null"}
_MOST_ENCODINGS = 4


@dataclass(slots=True)
class _Container:
    shape: Any
    key: str | int | None  # an array's index, an object's key, or None while a key is awaited


class ValueMender:
    """Reads one JSON value in pieces. It holds back only a string that may lose its quotes."""

    def __init__(self, shapes: Shapes, shape: Any, encodings: int = _MOST_ENCODINGS) -> None:
        self.is_closed = False
        self.unread = ""  # what followed the value in its last piece
        self._shapes, self._shape, self._encodings = shapes, shape, encodings
        self._open: list[_Container] = []
        self._in_string = self._is_key = self._is_held = False
        self._string: list[str] = []  # a key, or a value that is held
        self._backslash = ""

    def feed(self, text: str) -> str:
        text, self._backslash, at = self._backslash + text, "", 0
        written: list[str] = []
        while at < len(text) and not self.is_closed:
            checkpoint()
            at = (self._read_string if self._in_string else self._read_to_mark)(text, at, written)
        self.unread = text[at:]
        return "".join(written)

    def flush(self) -> str:
        """What is held of a value that never ended."""
        return ('"' + "".join(self._string) if self._in_string and self._is_held else "") + self._backslash

    def _read_to_mark(self, text: str, at: int, written: list[str]) -> int:
        if not (found := _MARK.search(text, at)):
            written.append(text[at:])
            return len(text)
        mark = found[0]
        if mark == '"':
            self._in_string, self._string = True, []
            self._is_key = bool(self._open) and self._open[-1].key is None
            self._is_held = not self._is_key and "string" not in self._shapes.types(self._next_shape())
            mark = "" if self._is_held else mark
        elif mark in "{[":
            self._open.append(_Container(self._next_shape(), 0 if mark == "[" else None))
        elif self._open and mark == ",":
            inner = self._open[-1]
            inner.key = inner.key + 1 if isinstance(inner.key, int) else None
        elif self._open:
            self._open.pop()
            self.is_closed = not self._open
        written += text[at : found.start()], mark
        return found.end()

    def _read_string(self, text: str, at: int, written: list[str]) -> int:
        found = _IN_STRING.match(text, at)
        assert found
        part, end = found[0], found.end()
        part = part.translate(_ESCAPES) if _CONTROL.search(part) else part
        if self._is_key or self._is_held:
            self._string.append(part)
        if not self._is_held:
            written.append(part)
        if text[end : end + 1] != '"':
            self._backslash = text[end:]
            return len(text)
        self._in_string, quoted = False, '"' + "".join(self._string) + '"'
        if self._is_key:
            self._open[-1].key = _content(quoted)
        written.append((self._unquoted(_content(quoted).strip()) or quoted) if self._is_held else '"')
        return end + 1

    def _next_shape(self) -> Any:
        if not self._open:
            return self._shape
        inner = self._open[-1]
        return True if inner.key is None else self._shapes.member(inner.shape, inner.key)

    def _unquoted(self, text: str) -> str | None:
        allowed = self._shapes.types(shape := self._next_shape())
        text = _WORDS.get(text[:6].lower(), text)
        try:
            kind = _TYPE_NAMES.get(type(model_json.whole_value(text)))
        except ValueError:
            return None
        if kind not in allowed:
            whole = _WHOLE_NUMBER.fullmatch(text)
            return whole[1] if whole and "integer" in allowed else None
        if kind not in ("object", "array"):
            return text
        return ValueMender(self._shapes, shape, self._encodings - 1).feed(text) if self._encodings else None


def _content(quoted: str) -> str:
    try:
        return model_json.well_formed(model_json.whole_value(quoted))
    except ValueError:
        return ""
