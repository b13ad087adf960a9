"""Fits a body, in any API, to what its model is known not to take.

Each such thing is a short text, so that a set of them can be merged, remembered and shown:

    top_p, reasoning.summary    a field of the body
    reasoning.effort=high       a field with that value; `=default` stands for the field's absence
    *.cache_control             a field of any message, part or tool
    schema:pattern              a JSON Schema keyword, or a shape that `json_schema.mended` knows
    images>2, tools>128         more than so many
    max_tokens<16               a smaller cap
    images, system_role, ...    a feature: it changes the profile, or an encoder looks for it
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import effort, json_schema
from gateway.concurrency.fairness import checkpoint
from gateway.config import Backend
from gateway.jsontext import Json, without

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
DEFAULT = "default"

# What a profile would have said, had it known. Of two that set the same, the later wins.
_PROFILE_CHANGES: dict[str, Json] = {
    "files": {"pdf_files": False},
    "late_system": {"system_messages": "leading"},
    "system_role": {"system_messages": "none"},
    "repeated_roles": {"alternate_roles": True},
    "missing_reasoning": {"reasoning_back": "reasoning_content", "reasoning_demanded": True},
    "prefill": {"prefill": "instruct", "prefill_echoed": "never", "prefill_path": ""},
    "long_ids": {"tool_ids": "exactly_9"},
    "json_schema": {"response_format": "json_object"},
}
FEATURES = frozenset(
    {*_PROFILE_CHANGES, "images", "stop_sequences", "thinking_prefill", "developer_role", "content_parts"}
    | {"own_blocks"}
)
_LISTS = ("messages", "input", "system", "tools")
_INSIDE_AN_ITEM = ("content", "tool_calls", "function")
_HOLD_SCHEMAS = ("tools", "functions", "response_format", "text", "output_config", "output_format")
_SCHEMA_FIELDS = ("parameters", "input_schema", "schema")


def adjusted(backend: Backend, unsupported: Collection[str]) -> Backend:
    changes: Json = {}
    for feature, settings in _PROFILE_CHANGES.items():
        changes |= settings if feature in unsupported else {}
    if not changes:
        return backend
    return dataclasses.replace(backend, profile=dataclasses.replace(backend.profile, **changes))


def bound(unsupported: Collection[str], prefix: str) -> int | None:
    """The tightest figure after a prefix such as `images>` or `max_tokens<`."""
    return (min if prefix.endswith(">") else max)(map(int, _after(unsupported, prefix)), default=None)


def value_at(body: Any, path: str) -> Any:
    """The value of a field such as `reasoning.effort`, or None."""
    for name in path.split("."):
        body = opened(body)
        body = body.get(name) if isinstance(body, dict) else None
    return opened(body)


def opened(value: Any) -> Any:
    """An encoder may have left any list or object of a body unparsed."""
    is_closed = isinstance(value, Raw) and bytes(memoryview(value)[:1]) in (b"{", b"[")
    return jsontext.decode(value, jsontext.ANY) if is_closed else value


def items(holder: Mapping[str, Any], fields: Collection[str] = _LISTS) -> Iterator[Json]:
    """Every message, part, call and tool in a body."""
    for field in fields:
        inner = opened(holder.get(field))
        for item in map(opened, inner if isinstance(inner, list) else [inner]):
            if isinstance(item, dict):
                checkpoint()
                yield item
                yield from items(item, _INSIDE_AN_ITEM)


def apply(body: Json, unsupported: Collection[str]) -> set[str]:
    """Returns what was left out or changed. Only `body` itself is changed, never a value inside it."""
    changed = {path for each in unsupported if (path := _give_way(body, each, unsupported))}
    if names := _after(unsupported, "*."):
        _rewrite(body, _LISTS, lambda value: _without_fields(value, names, changed))
    if most := bound(unsupported, "tools>"):
        changed |= _keep_tools(body, most)
    if keywords := _after(unsupported, "schema:"):
        _rewrite(body, _HOLD_SCHEMAS, lambda value: _with_mended_schemas(value, keywords, changed))
    return changed


def _after(unsupported: Collection[str], prefix: str) -> set[str]:
    return {each[len(prefix) :] for each in unsupported if each.startswith(prefix)}


def _give_way(body: Json, each: str, unsupported: Collection[str]) -> str | None:
    path, _, refused = each.partition("=")
    if path in CAP_FIELDS:  # never left out: credit depends on it
        return None
    value = value_at(body, path)
    if (DEFAULT if value is None else refused and jsontext.spelling(value)) != refused:
        return None
    instead = _other_level(path, refused, unsupported) if refused and path in effort.FIELDS else None
    if instead == value:
        return None
    _put(body, path, instead)
    return path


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


def _rewrite(holder: Json, fields: Collection[str], change: Callable[[Any], Any]) -> None:
    holder |= {field: change(holder[field]) for field in fields if field in holder}


def _without_fields(value: Any, names: Collection[str], changed: set[str]) -> Any:
    checkpoint()
    value = opened(value)
    if isinstance(value, list):
        return [_without_fields(item, names, changed) for item in value]
    if not isinstance(value, dict):
        return value
    gone = {name for name in names if name in value and (name != "name" or "role" in value)}
    changed |= gone
    kept = without(value, *gone)
    _rewrite(kept, _INSIDE_AN_ITEM, lambda inner: _without_fields(inner, names, changed))
    return kept


def _keep_tools(body: Json, most: int) -> set[str]:
    """The tool that is forced stays, then those that have been called, then the first."""
    tools = opened(body.get("tools"))
    if not isinstance(tools, list) or len(tools) <= most:
        return set()
    names = [_name(tool) for tool in tools]
    forced = _name(body.get("tool_choice"))
    called = {
        item["name"] for item in items(body, ("messages", "input")) if isinstance(item.get("name"), str)
    }
    ranked = sorted(range(len(tools)), key=lambda at: (names[at] != forced, names[at] not in called))
    body["tools"] = [tools[at] for at in sorted(ranked[:most])]
    return {f"tool:{names[at]}" for at in ranked[most:]}


def _name(tool: Any) -> str:
    return str(value_at(tool, "function.name") or value_at(tool, "name"))


def _with_mended_schemas(value: Any, keywords: Collection[str], changed: set[str]) -> Any:
    checkpoint()
    value = opened(value)
    if isinstance(value, list):
        return [_with_mended_schemas(item, keywords, changed) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, inner in value.items():
        if name in _SCHEMA_FIELDS:
            kept[name], mended = json_schema.mended(opened(inner), keywords)
            changed.update(f"schema:{keyword}" for keyword in mended)
        else:
            kept[name] = _with_mended_schemas(inner, keywords, changed)
    return kept
