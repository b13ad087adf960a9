"""Asks a back end for its own count of a prompt's tokens."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gateway import jsontext
from gateway.apis.base import BackendRequest, Fetch
from gateway.errors import BackendErrorResponse
from gateway.jsontext import Json


def prompt_of(sent: BackendRequest, fields: Collection[str], mask: Callable[[Json], Json]) -> bytes:
    return jsontext.encode(mask({name: sent.body[name] for name in fields if name in sent.body}))


def ask(fetch: Fetch, path: str, payload: bytes, headers: Mapping[str, str] = {}) -> Any:
    """None if the server lacks the path, as many do."""
    try:
        return jsontext.decode(fetch(path, payload, headers), jsontext.ANY)
    except (BackendErrorResponse, jsontext.BadJson):
        return None


def count_in(answer: Any) -> int | None:
    match answer:
        case {"input_tokens": int(count)} | {"count": int(count)} if count > 0:
            return count
    return None
