"""Puts chat messages into the roles, and the order of roles, that a model's template takes."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis.content import GAP
from gateway.concurrency.fairness import checkpoint
from gateway.jsontext import Json


def alternating(messages: list[Json]) -> Iterator[Json]:
    previous = None
    for role, run in itertools.groupby(messages, lambda message: message["role"]):
        checkpoint()
        if role == "user":
            if previous == "tool":
                yield {"role": "assistant", "content": "(Results received.)"}
            yield {"role": role, "content": merged([each.get("content") for each in run])}
        else:
            yield from run
        previous = role


def merged(contents: list[Any]) -> str | Raw | list[Json]:
    """Several messages' contents as one: a string, unless they hold media."""
    parts: list[Json] = []
    for content in filter(None, contents):
        parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    if all(part["type"] == "text" for part in parts):
        return jsontext.join([part["text"] for part in parts], GAP)
    return parts
