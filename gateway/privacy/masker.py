"""Mask a request, given the layout of its wire format."""

import hmac
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any

import msgspec

from gateway import jsontext
from gateway.cached_list import CachedList, derived, recall, resume
from gateway.concurrency.fairness import checkpoint
from gateway.privacy import snapshot
from gateway.privacy.engine import compile_text
from gateway.privacy.finder import Finder, slices
from gateway.privacy.layout import TEXT, Holds, Layout, Shape
from gateway.privacy.memo import Memo
from gateway.privacy.placeholders import Placeholders, keyed_hash
from gateway.privacy.restorer import Restorer
from gateway.privacy.rule import KINDS
from gateway.privacy.rulebook import Rulebook
from gateway.privacy.texts import Texts
from gateway.privacy.walk import Walk, opened

_BATCH = 16  # items that are recognised by one digest
_LARGEST_DIGESTED = 256 * 1024  # a larger item is mostly an image, which is quicker to step over
_MOST_KEYS = 1024  # organisations whose key is kept derived


class Masker:
    """A gateway's masking settings, and its memory of keyed digests and positions."""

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
        self._hash = keyed_hash(key)
        self._shared = rulebook, memo, self._hash
        self._has_signs = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._use(Texts(Finder(self._rulebook, self._key, self._memo), Placeholders(self._hash)))

    def _use(self, texts: Texts) -> None:
        self._texts, self._finder, self._placeholders = texts, texts.finder, texts.placeholders
        self._walk = Walk(texts)

    @property
    def counts(self) -> Mapping[str, int]:
        return dict(self._texts.counts)

    def restorer(self, json: bool) -> Restorer:
        return Restorer(self._placeholders, json=json)

    def mask(self, body: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
        """Return a masked copy, which shares unchanged values with the body.

        Any value in the body may be a `msgspec.Raw`, and a long one may become one. Raises TooLarge.
        """
        if self._progress() != (self._key, 0):
            self._start_afresh()
        # In the model's reading order. What is learnt only ever applies forwards, so that a new turn
        # cannot change how the earlier ones are masked.
        names = dict.fromkeys((*layout.preamble, layout.conversation, *body))
        masked = {name: self._field(body, layout, name) for name in names if name in body}
        known = {*layout.fields, layout.conversation}
        return {name if name in known else self._texts.plain(name): masked[name] for name in body}

    def mask_text(self, text: str) -> str:
        """Mask one more text, such as a search query, with all that this request has taught so far."""
        return self._texts.plain(text)

    def would_change(self, text: str) -> bool:
        """Whether the text holds an identifier or a placeholder. Nothing is counted."""
        return not self._finder.can_skip(text) and sum(1 for _ in self._finder.find(slices(text))) > 0

    def _field(self, body: Mapping[str, Any], layout: Layout, name: str) -> Any:
        value, turns = body[name], body.get(layout.conversation)
        if type(value) in (int, bool):
            return value
        if name == layout.conversation:
            if isinstance(value, CachedList) and value.settled:
                return self._resuming(value, layout)
            return self._items(value, layout.item, layout, name)
        holds = layout.fields.get(name, TEXT)
        if name not in layout.preamble:
            return self._item(value, holds)
        mask = partial(self._looking_back, lambda value: self._items(value, holds, layout, name))
        return self._recalling(turns, layout, name, value, mask)

    def _resuming(self, turns: CachedList[Any], layout: Layout) -> list[Any]:
        """Mask only the turns that are new, with all that the earlier ones taught."""

        def masked(items: list[Any]) -> list[Any]:
            return [self._batch([item], layout.item, layout, layout.conversation)[0] for item in items]

        def advance(before: tuple[list[Any], bytes], start: int, end: int) -> tuple[list[Any], bytes]:
            self._restore(before[1])
            return before[0] + masked(turns[start:end]), self._saved(since=began)

        # The first item is masked apart. It may be a system prompt with the time of day in it.
        first = self._recalling(turns, layout, layout.conversation, turns[:1], masked)
        began = self._progress()
        (settled, saved), at = resume(
            turns, "masked", (list[Any](), b""), advance, given=(layout, began), first=1
        )
        self._restore(saved)
        return derived(turns, [*first, *settled, *masked(turns[at:])])

    def _recalling(
        self, turns: object, layout: Layout, name: str, value: Any, mask: Callable[[Any], Any]
    ) -> Any:
        """Mask what stands before a conversation, unless it is as in the last request."""
        if not (isinstance(turns, CachedList) and (encoded := _encoded(value))):
            return mask(value)
        began = self._progress()

        def compute() -> tuple[Any, bytes]:
            # A Raw would keep the whole of its request.
            return mask(msgspec.Raw(encoded) if isinstance(value, msgspec.Raw) else value), self._saved(
                since=began
            )

        masked, saved = recall(turns, ("masked", name), (layout, began, encoded), compute)
        self._restore(saved)
        return masked

    def _saved(self, since: object) -> bytes:
        """Empty if nothing has been found."""
        return snapshot.save(self._texts, self._shared) if self._progress() != since else b""

    def _restore(self, saved: bytes) -> None:
        if saved:
            self._use(snapshot.load(saved, self._shared))

    def _items(self, value: Any, holds: Shape, layout: Layout, name: str) -> Any:
        if isinstance(holds, Holds) or not isinstance(items := opened(value), list):
            return self._batch([value], holds, layout, name)[0]
        batches = (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
        return [item for batch in batches for item in self._batch(batch, holds, layout, name)]

    def _batch(self, items: list[Any], holds: Shape, layout: Layout, name: str) -> list[Any]:
        """Mask a list in place. Most items hold nothing, which their bytes show without a walk."""
        checkpoint()
        if not self._has_signs:  # one look at all is quickest, but is wasted once a request has shown a sign
            if (whole := _digestible(items)) and self._finder.can_skip_json(whole):
                return items
            self._has_signs = True
            if len(items) == 1 and not whole:
                return [self._item(items[0], holds)]
        encoded = list(map(_digestible, items))
        key = self._finder.digest(b"\0".join(encoded)), layout, name
        if (eventful := self._memo.get(key)) is not None:
            for index in eventful:
                items[index] = self._item(items[index], holds)
            return items
        eventful = ()
        for index, data in enumerate(encoded):
            if not (data and self._finder.can_skip_json(data)):
                before = self._progress(), self._walk.opaque_values
                masked = self._item(items[index], holds)
                # Opaque values count, because a layout may tell them by more than their bytes.
                if not data or (self._progress(), self._walk.opaque_values) != before:
                    items[index] = masked
                    eventful += (index,)
        self._memo.put(key, eventful)
        return items

    def _progress(self) -> object:
        return self._finder.history, self._texts.findings

    def _item(self, item: Any, holds: Shape) -> Any:
        return self._looking_back(lambda value: self._walk.value(value, holds), item)

    def _looking_back(self, mask: Callable[[Any], Any], value: Any) -> Any:
        """Mask again if that taught a value, which may also stand earlier without its label."""
        checkpoint()
        found = self._finder.found_by_context
        masked = mask(value)
        if self._finder.found_by_context == found:
            return masked
        with self._finder.looking_back(self._placeholders.find):
            return mask(masked)


def _encoded(value: Any) -> bytes:
    """Nothing for a value that cannot be written as JSON."""
    try:
        return jsontext.encode(value)
    except (UnicodeEncodeError, RecursionError):
        return b""


def _digestible(item: Any) -> bytes:
    """The item as JSON, or nothing if it must be walked."""
    return encoded if len(encoded := _encoded(item)) <= _LARGEST_DIGESTED else b""
