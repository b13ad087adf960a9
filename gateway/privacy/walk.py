"""Goes through a value by its shape, and masks each text in it."""

from contextlib import suppress
from typing import Any

import msgspec

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.privacy.finder import WINDOW
from gateway.privacy.json_strings import JsonReader
from gateway.privacy.layout import JSON_TEXT, MODEL_TEXT, OPAQUE, STRUCTURE, TEXT, Holds, Shape, opening
from gateway.privacy.texts import Texts


class Walk:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self.opaque_values = 0  # that it has stepped over

    def value(self, value: Any, holds: Shape) -> Any:
        if holds is OPAQUE:
            self.opaque_values += 1
            return value
        if type(holds) is not Holds:
            if type(value) is msgspec.Raw:
                value = opened(value)
            if isinstance(value, list):
                return self._list(value, holds)
            if callable(holds):
                return self.value(value, holds(value))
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
            masked.append(self.value(item, TEXT if _is_list(item) else holds))
        return masked

    def _fields(self, fields: dict[str, Any], known: dict[str, Shape]) -> dict[str, Any]:
        masked = {}
        for name, value in fields.items():
            holds = known.get(name)
            if holds is None:
                checkpoint()
                masked[self._texts.plain(name)] = self.value(value, TEXT)
            elif holds is STRUCTURE and isinstance(value, str):  # most fields: spare them a call
                masked[name] = value
            else:
                masked[name] = self.value(value, holds)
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


def opened(value: Any) -> Any:
    """Decode the outermost level of an undecoded object or list."""
    return _open(value) if isinstance(value, msgspec.Raw) and opening(value) in (b"{", b"[") else value


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, msgspec.Raw) and opening(value) == b"[")


def _decoded_if_short(original: msgspec.Raw, masked: msgspec.Raw) -> Any:
    if masked is not original and len(masked) <= WINDOW:
        with suppress(ValueError, RecursionError):  # JSON can hold what Python cannot
            return jsontext.ANY.decode(masked)
    return masked
