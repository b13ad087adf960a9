"""How a wire format tells the masker what its fields hold. Whatever a layout does not list is masked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

import msgspec


class Holds(Enum):
    OPAQUE = auto()  # passes byte for byte, whatever it is: signed thinking, for example
    STRUCTURE = auto()  # a name, an id or a payload; an object or a list in its place is masked
    TEXT = auto()  # a string, or a free-form JSON value such as a schema or a tool's input
    JSON_TEXT = auto()  # a string that holds JSON
    MODEL_TEXT = auto()  # text that reached the client unrestored, and so comes back with placeholders


# Looked up for every field, and a module's name is quicker to reach than an enum's.
OPAQUE, STRUCTURE, TEXT, JSON_TEXT, MODEL_TEXT = Holds

# A dict describes an object, or each object of a list; a string in the object's place is text.
# A function picks the shape of an object or a string. The object's values may be `msgspec.Raw`.
Shape: TypeAlias = Holds | dict[str, "Shape"] | Callable[[Any], "Shape"]


@dataclass(frozen=True, eq=False)
class Layout:
    """The request of one wire format."""

    fields: Mapping[str, Shape]
    conversation: str  # the field that holds the conversation's items
    item: Shape  # usually a function, made by `by_field`
    preamble: tuple[str, ...] = ()  # the fields that a model reads before the conversation, in that order


def shape(*structural: str, **fields: Shape) -> dict[str, Shape]:
    """An object whose `type`, and whose fields named in `structural`, are structure."""
    return dict.fromkeys(("type", *structural), STRUCTURE) | fields


def by_field(name: str, cases: Mapping[str, Shape], otherwise: Shape = TEXT) -> Shape:
    """An object whose shape depends on one of its fields, such as `type` or `role`."""

    def choose(value: Any) -> Shape:
        if not isinstance(value, dict):
            return TEXT
        case = value.get(name)
        if isinstance(case, msgspec.Raw) and opening(case) == b'"':
            case = msgspec.json.decode(case)
        return cases.get(case, otherwise) if isinstance(case, str) else otherwise

    return choose


def string_or(fields: Shape, string: Holds) -> Shape:
    """An object in whose place may stand a string that is not text, such as a bare URL."""
    return lambda value: fields if isinstance(value, dict) else string


def opening(value: msgspec.Raw) -> bytes:
    """The first byte of undecoded JSON, which tells its type."""
    return bytes(memoryview(value)[:1])
