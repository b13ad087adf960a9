"""Which JSON types a tool's schema allows at each place in its arguments. In doubt, it allows them all."""

from typing import Any
from urllib.parse import unquote

from msgspec import Raw

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import tools
from gateway.conversation.blocks import Tool

ANY_TYPE = frozenset({"string", "integer", "number", "boolean", "null", "array", "object"})

_LARGEST_SCHEMA = 2**20  # bytes
_MOST_STEPS = 100_000
_DEEPEST = 50
_LONGEST_TUPLE = 64
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object", Raw: "number"}


class Shapes:
    """A shape is a schema, or one put together from its parts. `True` stands for anything."""

    def __init__(self, tool: Tool | None) -> None:
        self.root: Any = True
        if tool and len(schema := tools.parameters(tool)) <= _LARGEST_SCHEMA:
            try:
                self.root = jsontext.decode(schema, jsontext.ANY)
            except jsontext.BadJson:
                self.root = True
        self._steps = 0
        # Both by the shape's id. Every shape stays alive, in the root or in `_members`.
        self._types: dict[int, frozenset[str]] = {}
        self._members: dict[tuple[int, str | int], Any] = {}

    def types(self, shape: Any, depth: int = 0) -> frozenset[str]:
        if not isinstance(shape, dict):
            return ANY_TYPE
        if (known := self._types.get(id(shape))) is not None:
            return known
        if not self._may_go_on(shape, depth):
            return ANY_TYPE
        self._types[id(shape)] = ANY_TYPE  # for a schema that refers to itself
        allowed = _own_types(shape)
        for options in self._conditions(shape):
            allowed &= frozenset().union(*(self.types(option, depth + 1) for option in options))
        self._types[id(shape)] = allowed
        return allowed

    def member(self, shape: Any, key: str | int, depth: int = 0) -> Any:
        """The shape of an object's property or an array's item."""
        if not isinstance(shape, dict):
            return True
        kind, key = ("object", key) if isinstance(key, str) else ("array", min(key, _LONGEST_TUPLE))
        if (place := (id(shape), key)) not in self._members:
            if not self._may_go_on(shape, depth):
                return True
            self._members[place] = True
            parts = [_own_member(shape, key)]
            for options in self._conditions(shape):
                fitting = [option for option in options if kind in self.types(option)]
                parts.append({"anyOf": [self.member(option, key, depth + 1) for option in fitting]})
            self._members[place] = {"allOf": parts} if len(parts) > 1 else parts[0]
        return self._members[place]

    def _may_go_on(self, shape: dict[str, Any], depth: int) -> bool:
        checkpoint()
        self._steps += 1 + sum(len(_listed(shape, name)) for name in ("allOf", "anyOf", "oneOf", "enum"))
        return depth < _DEEPEST and self._steps < _MOST_STEPS

    def _conditions(self, shape: dict[str, Any]) -> list[list[Any]]:
        """A value must fit one shape of each of these lists."""
        conditions = [[each] for each in _listed(shape, "allOf")]
        conditions += filter(None, (_listed(shape, "anyOf"), _listed(shape, "oneOf")))
        if isinstance(reference := shape.get("$ref"), str):
            conditions.append([self._referred_to(reference)])
        return conditions

    def _referred_to(self, reference: str) -> Any:
        document, *path = reference.split("/", _DEEPEST)
        found = self.root if document == "#" else True
        for step in path:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            if isinstance(found, list) and name.isdecimal() and len(name) < 6 and int(name) < len(found):
                found = found[int(name)]
            else:
                found = found.get(name, True) if isinstance(found, dict) else True
        return found


def _listed(shape: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := shape.get(keyword), list) else []


def _own_types(shape: dict[str, Any]) -> frozenset[str]:
    if given := shape.get("type"):
        names = {str(name).lower() for name in (given if isinstance(given, list) else [given])}
    else:
        values = [shape["const"]] if "const" in shape else _listed(shape, "enum")
        names = {_TYPE_NAMES.get(type(value), "null") for value in values}
    if not names or not names <= ANY_TYPE:
        return ANY_TYPE
    if "number" in names:
        names.add("integer")
    return frozenset(names | {"null"} if shape.get("nullable") is True else names)


def _own_member(shape: dict[str, Any], key: str | int) -> Any:
    if isinstance(key, int):
        leading = _listed(shape, "prefixItems") or _listed(shape, "items")
        if key < len(leading):
            return leading[key] if key < _LONGEST_TUPLE else True
        return shape.get("items", True)
    if isinstance(properties := shape.get("properties"), dict) and key in properties:
        return properties[key]
    return True if "patternProperties" in shape else shape.get("additionalProperties", True)
