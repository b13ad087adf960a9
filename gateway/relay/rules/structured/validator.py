"""jsonschema, made safe for a stranger's schema: it fetches nothing, takes turns, and stops in time."""

import functools
import json
import time
from collections.abc import Callable, Iterator
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

import jsonschema
import referencing
import referencing.jsonschema
from cachetools import LRUCache
from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft201909Validator,
    Draft202012Validator,
    ValidationError,
)
from msgspec import Raw
from referencing.exceptions import Unresolvable

from gateway.concurrency.fairness import checkpoint
from gateway.errors import InvalidRequest
from gateway.relay.rules.model_json import refuse_constant
from gateway.relay.rules.structured.patterns import Pattern, TooMuchWork

_LARGEST_SCHEMA = 512 * 1024  # bytes
_SECONDS, _SECONDS_PER_BYTE, _MOST_SECONDS = 0.5, 20e-6, 5  # of CPU, for one check
_LONGEST_MESSAGE = 200
_MOST_PATTERNS = 16  # kept compiled
_MOST_UNEVALUATED = 2000  # members; jsonschema's time for these keywords is quadratic
_EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Any], _Errors | None]


def check_schema(raw: Raw) -> None:
    if len(raw) > _LARGEST_SCHEMA:
        raise _invalid(f"it is larger than {_LARGEST_SCHEMA // 1024} KiB")
    try:
        check = _Check(len(raw))
        schema, dialect = _loaded(raw, check)
        if error := check.first_error(schema, _metaschema(dialect), _meta_dialect(dialect)):
            raise _invalid(_described(error))
        root = referencing.jsonschema.specification_with(dialect.ID_OF(dialect.META_SCHEMA))
        _check_parts(root.create_resource(schema), check)
    except (TooMuchWork, RecursionError):
        raise _invalid("it is too complex") from None
    except (TypeError, AttributeError):
        raise _invalid("a part of it is no schema") from None
    except (ValueError, ArithmeticError) as error:
        raise _invalid(str(error)) from None


def fault_of(text: str, raw: Raw) -> str | None:
    """Why the text is not JSON that fits the schema, which has passed `check_schema`."""
    try:
        answer = _parsed(text)
    except (ValueError, ArithmeticError, RecursionError):
        return "it is not JSON."
    try:
        check = _Check(len(text) + len(raw))
        error = check.first_error(answer, *_loaded(raw, check))
    except (TooMuchWork, RecursionError, ArithmeticError):
        return "checking it against the schema takes too much work."
    except (Unresolvable, ValueError, TypeError, AttributeError, LookupError):
        return "the schema refers to something that is no schema."
    return f"{_described(error)}." if error else None


def _invalid(reason: str) -> InvalidRequest:
    return InvalidRequest(f"The output format's JSON Schema cannot be used: {reason}.")


def _described(error: ValidationError) -> str:
    described = f"at {error.json_path[:_LONGEST_MESSAGE]}, {error.message}"
    return described.encode(errors="replace").decode()


class _Number(Decimal):
    """Exact, so that 0.07 is a multiple of 0.01."""

    __repr__ = Decimal.__str__


def _parsed(text: str | bytes, on_object: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    return json.loads(
        text,
        parse_float=_Number,
        parse_int=lambda digits: int(digits) if len(digits) < 100 else _Number(digits),
        parse_constant=refuse_constant,
        object_hook=on_object,
    )


def _loaded(raw: Raw, check: "_Check") -> tuple[Any, Any]:
    """The schema and its dialect, less all that would make jsonschema switch to a validator of its own."""
    declared: list[str] = []
    keywords: set[str] = set()

    class Part(dict[str, Any]):
        def get(self, *args: Any) -> Any:
            """jsonschema also walks a schema outside its keywords' functions, and always asks this way."""
            check.take_turn()
            return super().get(*args)

    def localised(part: dict[str, Any]) -> dict[str, Any]:
        check.take_turn()
        declared[:] = [part.pop("$schema")] if isinstance(part.get("$schema"), str) else []
        for keyword in ("$id", "id") if declared and "draft-04" in declared[0] else ("$id",):
            if isinstance(name := part.get(keyword), str) and "/" in name:
                del part[keyword]
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(target := part.get(keyword), str) and "/" in target.partition("#")[0]:
                raise ValueError(f"{keyword} may only point into the schema itself")
        keywords.update(part, ["items as a tuple"] if isinstance(part.get("items"), list) else [])
        return Part(part)

    schema = _parsed(bytes(raw), localised)
    if keywords >= {"unevaluatedProperties", "patternProperties"}:  # jsonschema would match those with `re`
        raise ValueError("unevaluatedProperties cannot be used together with patternProperties")
    version = "".join(declared)  # the root's, since it is parsed last
    if "draft-04" in version:
        return schema, Draft4Validator
    if "draft-0" in version:
        return schema, Draft7Validator
    is_older = "items as a tuple" in keywords and "prefixItems" not in keywords
    return schema, Draft201909Validator if is_older else Draft202012Validator


def _meta_dialect(dialect: Any) -> Any:
    return Draft4Validator if dialect is Draft4Validator else Draft7Validator


@functools.cache
def _metaschema(dialect: Any) -> Any:
    """Draft 7's with the later keywords: the later metaschemas are several documents, and far slower."""
    meta = {k: v for k, v in _meta_dialect(dialect).META_SCHEMA.items() if k not in ("$schema", "$id", "id")}
    known = meta["properties"]
    later = dict.fromkeys(("$defs", "dependentSchemas"), known["definitions"])
    later |= dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), known["not"])
    later |= dict.fromkeys(("minContains", "maxContains"), known["maxItems"])
    later |= dict.fromkeys(("$ref", "$dynamicRef", "$anchor", "$dynamicAnchor"), known["title"])
    later["prefixItems"] = known["allOf"]
    later["dependentRequired"] = {"type": "object", "additionalProperties": known["required"]}
    return meta | {"properties": known | later}


def _check_parts(root: Any, check: "_Check") -> None:
    """What a metaschema cannot tell: that each reference leads somewhere and each pattern can be matched."""
    pending = [(root, referencing.Registry().with_resource("", root).crawl().resolver())]
    while pending:
        resource, resolver = pending.pop()
        if not isinstance(part := resource.contents, dict):
            continue
        resolver = resolver.in_subresource(resource)
        for source in [*part.get("patternProperties", ()), *([part["pattern"]] if "pattern" in part else [])]:
            check.pattern(source)
        try:
            if "$ref" in part:
                resolver.lookup(part["$ref"])
        except (Unresolvable, TypeError):
            raise ValueError(f"the $ref {part['$ref'][:100]!r} leads nowhere") from None
        pending += [(inner, resolver) for inner in resource.subresources()]


class _Check:
    """One run of a validator, with its own allowance of CPU time."""

    def __init__(self, size: int) -> None:
        self._left = min(_SECONDS + size * _SECONDS_PER_BYTE, _MOST_SECONDS)
        self._since, self._longest_step = time.thread_time(), 0.0
        self._patterns: LRUCache[str, Pattern] = LRUCache(_MOST_PATTERNS)

    def first_error(self, value: Any, schema: Any, dialect: Any) -> ValidationError | None:
        ours = {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "uniqueItems": self._unique_items,
        }
        keywords = {name: self._in_turns(name, each) for name, each in (dialect.VALIDATORS | ours).items()}
        types = dialect.TYPE_CHECKER.redefine("integer", _is_integer)
        checker = jsonschema.validators.extend(dialect, keywords, type_checker=types)  # type: ignore[no-untyped-call]
        return next(checker(schema, registry=referencing.Registry()).iter_errors(value), None)

    def pattern(self, source: str) -> Pattern:
        self.take_turn()
        if source not in self._patterns:
            self._patterns[source] = Pattern(source)
        return self._patterns[source]

    def take_turn(self) -> None:
        self._left -= (step := time.thread_time() - self._since)
        self._longest_step = max(self._longest_step, step)  # is free: the garbage collector may have run
        if self._left + self._longest_step < 0:
            raise TooMuchWork
        checkpoint()
        self._since = time.thread_time()  # other greenlets have used this thread meanwhile

    def _in_turns(self, name: str, keyword: _Keyword) -> _Keyword:
        def first_error(validator: Any, wanted: Any, value: Any, schema: Any) -> _Errors:
            self.take_turn()
            if (
                name.startswith("unevaluated")
                and isinstance(value, list | dict)
                and len(value) > _MOST_UNEVALUATED
            ):
                raise TooMuchWork
            for error in keyword(validator, wanted, value, schema) or ():
                # A message quotes the whole value, and anyOf keeps one for each of its branches.
                error.message, error.context = _shortened(error.message), []
                yield error
                return

        return first_error

    def _pattern(self, validator: Any, source: str, value: Any, schema: Any) -> _Errors:
        if isinstance(value, str) and not self.pattern(source).matches(value):
            yield ValidationError(f"{value!r} does not match {source!r}")

    def _pattern_properties(self, validator: Any, wanted: Any, value: Any, schema: Any) -> _Errors:
        for source, inner in wanted.items() if isinstance(value, dict) else ():
            for name in value:
                if self.pattern(source).matches(name):
                    yield from validator.descend(value[name], inner, path=name)

    def _additional_properties(self, validator: Any, wanted: Any, value: Any, schema: Any) -> _Errors:
        named, sources = schema.get("properties", ()), schema.get("patternProperties", ())
        for name in value if isinstance(value, dict) else ():
            if name in named or any(self.pattern(source).matches(name) for source in sources):
                continue
            if wanted is False:
                yield ValidationError(f"the property {name!r} is not allowed")
            yield from validator.descend(value[name], wanted, path=name)

    def _unique_items(self, validator: Any, is_wanted: Any, value: Any, schema: Any) -> _Errors:
        """jsonschema compares every pair of objects."""
        if is_wanted and isinstance(value, list) and len(set(map(self._spelling, value))) < len(value):
            yield ValidationError("the items are not unique")

    def _spelling(self, value: Any) -> str:
        """The same for equal values. It is text because numbers can be chosen to share a hash."""
        self.take_turn()
        if isinstance(value, dict):
            members = sorted(f"{name!r}:{self._spelling(each)}" for name, each in value.items())
            return "{" + ",".join(members) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self._spelling, value)) + "]"
        return str(Decimal(value).normalize(_EXACT) or 0) if type(value) in (int, _Number) else repr(value)


def _shortened(message: str) -> str:
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]}…{message[-half:]}"


def _is_integer(_: Any, value: Any) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral_value())
