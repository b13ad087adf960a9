"""What a Responses back end's decoder tells a Responses client's writer, in the events' `native` fields.

A `key` tells the items of one answer apart.
"""

from typing import NamedTuple

from gateway.jsontext import Json


class PartStart(NamedTuple):
    """Of a BlockStart: where the text, thinking or signature that follows belongs."""

    key: int
    fields: Json  # of the item, without its content
    kind: str  # the part's type


class OtherItem(NamedTuple):
    """Of a BlockStart whose block holds an `item` of a type that has no events of its own."""

    key: int
    is_done: bool


class ItemEnd(NamedTuple):
    """Of an Annotation: what a message or reasoning item turned out to have besides its text."""

    key: int
    fields: Json
    parts: list[Json]  # likewise for each part of its content


class OtherEvent(NamedTuple):
    """Of an Annotation: an event that we do not read."""

    key: int | None
    fields: Json
