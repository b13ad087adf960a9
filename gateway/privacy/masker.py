"""Mask a request, given the layout of its wire format."""

import hashlib
import hmac
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import zip_longest
from types import MappingProxyType
from typing import Any

import msgspec

from gateway import jsontext
from gateway.cached_list import derived, resume
from gateway.concurrency.fairness import checkpoint
from gateway.privacy.engine import compile_text
from gateway.privacy.finder import WINDOW, Finder, slices
from gateway.privacy.json_strings import JsonReader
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
from gateway.privacy.memo import Memo
from gateway.privacy.placeholders import Placeholders
from gateway.privacy.restorer import Restorer
from gateway.privacy.rule import KINDS
from gateway.privacy.rulebook import Rulebook
from gateway.privacy.texts import Texts

_BATCH = 16  # items that are recognised by one digest
_LARGEST_DIGESTED = 256 * 1024  # a larger item is mostly an image, which is quicker to step over
_MOST_KEYS = 1024  # organisations whose key is kept derived


class Masker:
    """A gateway's masking settings. Of a request it keeps only keyed digests and positions."""

    def __init__(
        self, secret: bytes, *, off: Collection[str] = (), patterns: Mapping[str, str] = MappingProxyType({})
    ) -> None:
        for kind in off:
            if kind not in KINDS and kind not in patterns:
                raise ValueError(f"unknown kind {kind!r}; the kinds are {', '.join(KINDS)}")
        self._key_of = lru_cache(_MOST_KEYS)(partial(_key_of, secret))
        self._off = frozenset(off)
        self._custom = {name: _compile_custom(name, pattern) for name, pattern in patterns.items()}
        self._rulebook: Rulebook | None = None
        self._memo = Memo()

    def begin(self, organisation: str) -> "Masking":
        if self._rulebook is None:  # two threads may both build it, which does no harm
            self._rulebook = Rulebook(self._off, self._custom)
        return Masking(self._rulebook, self._key_of(organisation), self._memo)


def _key_of(secret: bytes, organisation: str) -> bytes:
    return hmac.digest(secret, f"placeholders for {organisation}".encode(), "sha256")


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

    def __init__(self, rulebook: Rulebook, key: bytes, memo: Memo) -> None:
        self._rulebook, self._key, self._memo = rulebook, key, memo
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._finder = Finder(self._rulebook, self._key, self._memo)
        self._placeholders = Placeholders(self._key)
        self._texts = Texts(self._finder, self._placeholders)
        self._opaque_values = 0

    @property
    def counts(self) -> Mapping[str, int]:
        return dict(self._texts.counts)

    def restorer(self, json: bool) -> Restorer:
        return Restorer(self._placeholders, json=json)

    def mask(self, body: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
        """Return a masked copy, which shares unchanged values with the body.

        Any value in the body may be a `msgspec.Raw`, and a long one may become one. Raises TooLarge.
        """
        self._start_afresh()
        # In the model's reading order. What is learnt only ever applies forwards, so that a new turn
        # cannot change how the earlier ones are masked.
        names = dict.fromkeys((*layout.preamble, layout.conversation, *body))
        masked = {name: self._field(body[name], layout, name) for name in names if name in body}
        known = {*layout.fields, layout.conversation}
        return {name if name in known else self._texts.plain(name): masked[name] for name in body}

    def mask_text(self, text: str) -> str:
        """Mask one more text, such as a search query, with all that this request has taught so far."""
        return self._texts.plain(text)

    def would_change(self, text: str) -> bool:
        """Whether the text holds an identifier or a placeholder. Nothing is counted."""
        return not self._finder.can_skip(text) and sum(1 for _ in self._finder.find(slices(text))) > 0

    def _field(self, value: Any, layout: Layout, name: str) -> Any:
        holds = layout.item if name == layout.conversation else layout.fields.get(name, TEXT)
        if name != layout.conversation and name not in layout.preamble:
            return self._item(value, holds)
        if isinstance(holds, Holds) or not isinstance(items := _opened(value), list):
            return self._batch([value], holds, layout, name)[0]

        def in_batches(items: list[Any]) -> list[Any]:
            masked = []
            for start, digest in zip_longest(range(0, len(items), _BATCH), _settled_digests(items)):
                masked += self._batch(items[start : start + _BATCH], holds, layout, name, digest)
            return masked

        is_preamble = name != layout.conversation
        return derived(items, self._looking_back(in_batches, items) if is_preamble else in_batches(items))

    def _batch(
        self, items: list[Any], holds: Shape, layout: Layout, name: str, digest: bytes | None = None
    ) -> list[Any]:
        """Mask a list in place. Most items hold nothing, which their bytes show without a walk."""
        checkpoint()
        encoded = [] if digest else list(map(_digestible, items))
        key = self._finder.digest(digest or _digest(encoded)), layout, name
        if (eventful := self._memo.get(key)) is not None:
            for index in eventful:
                items[index] = self._item(items[index], holds)
            return items
        eventful = ()
        for index, data in enumerate(encoded or map(_digestible, items)):
            if not (data and self._finder.can_skip_json(data)):
                before = self._progress()
                masked = self._item(items[index], holds)
                if not data or self._progress() != before:
                    items[index] = masked
                    eventful += (index,)
        self._memo.put(key, eventful)
        return items

    def _progress(self) -> object:
        # Opaque values count, because a layout may tell them by more than their bytes.
        return self._finder.history, self._texts.findings, self._opaque_values

    def _item(self, item: Any, holds: Shape) -> Any:
        return self._looking_back(lambda value: self._value(value, holds), item)

    def _looking_back(self, mask: Callable[[Any], Any], value: Any) -> Any:
        """Mask again if that taught a value, which may also stand earlier without its label."""
        checkpoint()
        found = self._finder.found_by_context
        masked = mask(value)
        if self._finder.found_by_context == found:
            return masked
        with self._finder.looking_back(self._placeholders.find):
            return mask(masked)

    def _value(self, value: Any, holds: Shape) -> Any:
        if holds is OPAQUE:
            self._opaque_values += 1
            return value
        if type(holds) is not Holds:
            if type(value) is msgspec.Raw:
                value = _opened(value)
            if isinstance(value, list):
                return self._list(value, holds)
            if callable(holds):
                return self._value(value, holds(value))
            if isinstance(value, dict) and isinstance(holds, dict):
                return self._fields(value, holds)
        if isinstance(value, str):
            if holds is STRUCTURE:
                return value
            if holds is JSON_TEXT:
                return self._texts.json_text(value)
            return self._texts.models_own(value) if holds is MODEL_TEXT else self._texts.compact(value)
        if isinstance(value, msgspec.Raw):
            return self._undecoded(value, holds)
        return self._data(value) if isinstance(value, (dict, list, tuple)) else value

    def _list(self, items: list[Any], holds: Shape) -> list[Any]:
        masked = []
        for item in items:
            checkpoint()
            masked.append(self._value(item, TEXT if _is_list(item) else holds))
        return masked

    def _fields(self, fields: dict[str, Any], known: dict[str, Shape]) -> dict[str, Any]:
        masked = {}
        for name, value in fields.items():
            holds = known.get(name)
            if holds is None:
                checkpoint()
                masked[self._texts.plain(name)] = self._value(value, TEXT)
            elif holds is STRUCTURE and isinstance(value, str):  # most fields: spare them a call
                masked[name] = value
            else:
                masked[name] = self._value(value, holds)
        return masked

    def _undecoded(self, value: msgspec.Raw, holds: Shape) -> Any:
        first = opening(value)
        if first in (b"{", b"["):
            return self._texts.undecoded(value)
        if first != b'"' or holds is STRUCTURE:
            return value
        if holds is JSON_TEXT:
            return self._texts.json_text(value)
        if holds is MODEL_TEXT and len(value) <= WINDOW:
            text = "".join(JsonReader(memoryview(value)[1:-1]))
            return value if (masked := self._texts.models_own(text)) == text else masked
        return _decoded_if_short(value, self._texts.undecoded(value))

    def _data(self, value: Any) -> Any:
        """Mask a schema or any other free-form value: its keys, strings and numbers."""
        encoded = msgspec.Raw(msgspec.json.encode(value))
        masked = self._texts.undecoded(encoded)
        return value if masked is encoded else _decoded_if_short(encoded, masked)


_open = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def _opened(value: Any) -> Any:
    """Decode the outermost level of an undecoded object or list."""
    return _open(value) if isinstance(value, msgspec.Raw) and opening(value) in (b"{", b"[") else value


def _digestible(item: Any) -> bytes:
    """The item as JSON, or nothing if it must be walked."""
    try:
        encoded = jsontext.encode(item)
    except (UnicodeEncodeError, RecursionError):
        return b""
    return encoded if len(encoded) <= _LARGEST_DIGESTED else b""


def _digest(encoded: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join(encoded)).digest()


def _settled_digests(items: list[Any]) -> tuple[bytes, ...]:
    """Of the batches that came in an earlier request too."""

    def advance(digests: tuple[bytes, ...], start: int, end: int) -> tuple[bytes, ...]:
        for at in range(start, end, _BATCH):
            checkpoint()
            digests += (_digest(map(_digestible, items[at : at + _BATCH])),)
        return digests

    none: tuple[bytes, ...] = ()
    return resume(
        items, "digests", none, advance, may_end=lambda end: end % _BATCH == 0 or end == len(items)
    )[0]


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, msgspec.Raw) and opening(value) == b"[")


def _decoded_if_short(original: msgspec.Raw, masked: msgspec.Raw) -> Any:
    if masked is not original and len(masked) <= WINDOW:
        with suppress(ValueError, RecursionError):  # JSON can hold what Python cannot
            return jsontext.ANY.decode(masked)
    return masked
