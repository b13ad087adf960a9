"""Fits a body, in any API, to what its model is known not to take.

Each such thing is a short text, so that a set of them can be merged, remembered and shown:

    top_p, reasoning.summary    a field of the body
    reasoning.effort=high       a field with that value; `=default` stands for the field's absence
    schema:pattern              a JSON Schema keyword
    images>2, tools>128         more than so many
    max_tokens<16               a smaller cap
    images, system_role, ...    a feature, which an encoder looks for itself
"""

from collections.abc import Collection
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import effort
from gateway.jsontext import Json

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
DEFAULT = "default"


def bound(unsupported: Collection[str], prefix: str) -> int | None:
    """The tightest figure after a prefix such as `images>` or `max_tokens<`."""
    figures = [int(each[len(prefix) :]) for each in unsupported if each.startswith(prefix)]
    return (min if prefix.endswith(">") else max)(figures, default=None)


def value_at(body: Any, path: str) -> Any:
    """The value of a field such as `reasoning.effort`, or None."""
    for name in path.split("."):
        body = opened(body)
        body = body.get(name) if isinstance(body, dict) else None
    return body


def opened(value: Any) -> Any:
    """An encoder may have left any part of a body unparsed."""
    return jsontext.decode(value, jsontext.ANY) if isinstance(value, Raw) else value


def apply(body: Json, unsupported: Collection[str]) -> set[str]:
    """Returns what was left out or changed. Only `body` itself is changed, never a value inside it."""
    changed = set()
    for each in unsupported:
        path, _, refused = each.partition("=")
        if path in CAP_FIELDS:  # never left out: credit depends on it
            continue
        value = value_at(body, path)
        if (DEFAULT if value is None else refused and jsontext.spelling(value)) != refused:
            continue
        instead = _other_level(path, refused, unsupported) if refused and path in effort.FIELDS else None
        if instead != value:
            _put(body, path, instead)
            changed.add(path)
    return changed


def _other_level(path: str, refused: str, unsupported: Collection[str]) -> str | None:
    if path in unsupported:
        return None
    available = [level for level in effort.LEVELS if f"{path}={level}" not in unsupported]
    must_be_named = f"{path}={DEFAULT}" in unsupported
    return effort.nearest(refused, available) or (effort.OFF if must_be_named else None)


def _put(body: Json, path: str, value: Any) -> None:
    """None removes the field, and an object that is then empty."""
    name, _, rest = path.partition(".")
    if rest:
        inner = dict(opened(body.get(name)) or {})
        _put(inner, rest, value)
        value = inner or None
    if value is None:
        body.pop(name, None)
    else:
        body[name] = value
