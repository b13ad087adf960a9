"""Mask a request, given the layout of its wire format."""

import hmac
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import msgspec

from gateway.privacy.engine import compile_text
from gateway.privacy.finder import LOOKALIKE, Finder
from gateway.privacy.json_strings import mask_json
from gateway.privacy.layout import (
    JSON_TEXT,
    MODEL_TEXT,
    OPAQUE,
    STRUCTURE,
    TEXT,
    Holds,
    Layout,
    Shape,
    opening,
)
from gateway.privacy.placeholders import Placeholders
from gateway.privacy.restorer import Restorer
from gateway.privacy.rule import KINDS
from gateway.privacy.rulebook import Rulebook


class Masker:
    """A gateway's masking settings. It keeps nothing of any request, so threads can share it."""

    def __init__(
        self, secret: bytes, *, off: Collection[str] = (), patterns: Mapping[str, str] = MappingProxyType({})
    ) -> None:
        for kind in off:
            if kind not in KINDS and kind not in patterns:
                raise ValueError(f"unknown kind {kind!r}; the kinds are {', '.join(KINDS)}")
        self._secret = secret
        self._off = frozenset(off)
        self._custom = {name: _compile_custom(name, pattern) for name, pattern in patterns.items()}
        self._rulebook: Rulebook | None = None

    def begin(self, organisation: str) -> "Masking":
        if self._rulebook is None:  # two threads may both build it, which does no harm
            self._rulebook = Rulebook(self._off, self._custom)
        key = hmac.digest(self._secret, f"placeholders for {organisation}".encode(), "sha256")
        return Masking(self._rulebook, key)


def _compile_custom(name: str, pattern: str) -> Any:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name):
        raise ValueError(f"pattern name {name!r} must be a-z, then at most 31 of a-z, 0-9 and _")
    if name in KINDS:
        raise ValueError(f"pattern name {name!r} is that of a built-in kind")
    try:
        compile_text(pattern)  # so that the reason quotes the pattern as it was written
        regexp = compile_text(f"(?m){pattern}")
    except ValueError as error:
        raise ValueError(f"pattern {name!r} is not valid RE2: {error}") from None
    if any(not match[0] for probe in ("", "a 1") for match in regexp.finditer(probe)):
        raise ValueError(f"pattern {name!r} matches empty text")
    return regexp


class Masking:
    """One request. `counts` and `restorer` refer to the body that was masked last."""

    def __init__(self, rulebook: Rulebook, key: bytes) -> None:
        self._rulebook = rulebook
        self._key = key
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._finder = Finder(self._rulebook)
        self._placeholders = Placeholders(self._key)
        self._counts: dict[str, int] = {}

    @property
    def counts(self) -> Mapping[str, int]:
        return dict(self._counts)

    def restorer(self, json: bool) -> Restorer:
        return Restorer(self._placeholders, json=json)

    def mask(self, body: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
        """Return a masked copy, which shares unchanged values with the body. Any value may be a `Raw`."""
        self._start_afresh()
        # In the model's reading order. What is learnt only ever applies forwards, so that a new turn
        # cannot change how the earlier ones are masked.
        masked = {}
        for name in dict.fromkeys((*layout.preamble, layout.conversation, *body)):
            if name not in body:
                continue
            if name != layout.conversation:
                masked[name] = self._item(body[name], layout.fields.get(name, TEXT))
            elif isinstance(items := _opened(body[name]), list):
                masked[name] = [self._item(item, layout.item) for item in items]
            else:
                masked[name] = self._item(items, layout.item)
        known = {*layout.fields, layout.conversation}
        return {name if name in known else self._text(name): masked[name] for name in body}

    def mask_text(self, text: str) -> str:
        """Mask one more text, such as a search query, with all that this request has taught so far."""
        return self._text(text)

    def _item(self, message: Any, fields: Shape) -> Any:
        found, counts = self._finder.found_by_context, self._counts.copy()
        masked = self._value(message, fields)
        if self._finder.found_by_context == found:
            return masked
        # The same value may stand earlier in this message without its label.
        self._counts = counts
        return self._value(message, fields)

    def _value(self, value: Any, holds: Shape) -> Any:
        if holds is OPAQUE:
            return value
        if not isinstance(holds, Holds):
            value = _opened(value)
            if isinstance(value, list):
                return [self._value(item, TEXT if _is_list(item) else holds) for item in value]
            if callable(holds):
                return self._value(value, holds(value))
            if isinstance(value, dict):
                return self._fields(value, holds)
        if isinstance(value, msgspec.Raw):
            first = opening(value)
            if holds is STRUCTURE and first not in (b"{", b"["):
                return value
            if first == b'"' and holds in (JSON_TEXT, MODEL_TEXT):
                value = msgspec.json.decode(value)
            elif first not in (b"{", b"[", b'"'):
                return value
        if isinstance(value, str):
            if holds is STRUCTURE:
                return value
            if holds is JSON_TEXT:
                return self._json_text(value)
            return self._model_text(value) if holds is MODEL_TEXT else self._text(value)
        return self._data(value) if isinstance(value, (dict, list, tuple, msgspec.Raw)) else value

    def _fields(self, fields: dict[str, Any], known: dict[str, Shape]) -> dict[str, Any]:
        masked = {}
        for name, value in fields.items():
            holds = known.get(name)
            if holds is None:
                masked[self._text(name)] = self._value(value, TEXT)
            elif holds is STRUCTURE and isinstance(value, str):  # most fields: spare them a call
                masked[name] = value
            else:
                masked[name] = self._value(value, holds)
        return masked

    def _data(self, value: Any) -> Any:
        """Mask a schema or any other free-form value: its keys, strings and numbers."""
        encoded = msgspec.json.encode(value)
        if self._finder.can_skip_json(encoded):
            return value
        text = encoded.decode(errors="replace")
        if text.startswith('"'):  # a string that has come this far unread
            return self._text(msgspec.json.decode(text))
        masked = mask_json(text, self._text)
        if masked == text:
            return value
        if not isinstance(value, msgspec.Raw):
            with suppress(ValueError, RecursionError):  # a Raw inside it may hold what Python cannot
                return msgspec.json.decode(masked)
        return msgspec.Raw(masked.encode())

    def _json_text(self, text: str) -> str:
        return (
            text
            if self._finder.can_skip_json(text.encode(errors="surrogatepass"))
            else mask_json(text, self._text)
        )

    def _model_text(self, text: str) -> str:
        pieces: list[str] = []
        position = 0
        for start, end, _ in self._placeholders.find(text):
            pieces += self._text(text[position:start], is_clients=False), text[start:end]
            position = end
        return "".join(pieces) + self._text(text[position:], is_clients=False)

    def _text(self, text: str, *, is_clients: bool = True) -> str:
        pieces: list[str] = []
        position = 0
        for start, end, kind, counted in self._finder.find(text):
            found = text[start:end]
            if kind != LOOKALIKE:
                found = self._placeholders.issue(kind, found)
                self._counts[kind] = self._counts.get(kind, 0) + counted
            elif is_clients:
                found = self._placeholders.protect(found)
            pieces += text[position:start], found
            position = end
        return "".join([*pieces, text[position:]]) if pieces else text


_open = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def _opened(value: Any) -> Any:
    """Decode the outermost level of an undecoded object or list."""
    return _open(value) if isinstance(value, msgspec.Raw) and opening(value) in (b"{", b"[") else value


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, msgspec.Raw) and opening(value) == b"[")
