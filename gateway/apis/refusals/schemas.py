"""Recognises the refusal of a JSON Schema, and the keyword that it is about."""

import re

from gateway.apis import adjustments, json_schema
from gateway.apis.refusals.refusal import UNSUPPORTED, Refusal, Remedy, wording

_ABOUT_SCHEMAS = wording(r"schema|\Wparameters\W|function_?declarations|grammar|\Wproperties\W|regex")
_IS_WRONG = wording(r"invalid|fail|error|cannot|can't|unable|must|missing|not valid")
_ABOUT_STRICTNESS = wording(r"is required to be|must have a 'type' key|strict")
_NO_SUCH_KEYWORD = wording(r"(?:unknown|unsupported) (?:name|keyword)|is not permitted")
# What is wrong with a schema's shape, under the names that `json_schema.mended` knows.
_SHAPES = {
    "bare_array": wording(
        r"missing \W?items|items\W{0,3}missing|array .{0,40}(?:must have|requires) \W?items"
    ),
    "bare_object": wording(
        r"unmarshal array into .{0,120}properties\sof type",
        r"missing \W?properties|properties\W{0,3} (?:should be non-empty|is missing)",
    ),
    "top_level_union": wording(r"(?:one|any|all)Of.{0,60}top.level"),
    "enum_of_values": wording(r"\benum\b.{0,60}(?:of type string|type_string|only allowed for string)"),
    "type_list": wording(
        r"not repeating, cannot start list|unmarshal array into .{0,120}type of type string"
    ),
    "pattern": wording(r"regex|regular expression|look-?(?:around|ahead|behind)"),
}


def examine(refusal: Refusal) -> Remedy | None:
    text = refusal.message
    if not _ABOUT_SCHEMAS.search(f"{refusal.param} {text}") or _ABOUT_STRICTNESS.search(text):
        return None
    if not (UNSUPPORTED.search(text) or _IS_WRONG.search(text)):
        return None
    for shape, pattern in _SHAPES.items():
        if (found := pattern.search(text)) and _changes(refusal, f"schema:{shape}"):
            # One pattern that is refused says nothing about the next.
            return refusal.remedy(f"schema:{shape}", because=None if shape == "pattern" else found[0])
    words = dict.fromkeys(re.findall(r"(?<![\w$])\$?\w+", text))
    named = [f"schema:{word}" for word in words if word in json_schema.DISPENSABLE]
    # If none is named, all go: a looser schema is better than no answer.
    for without in (named, [f"schema:{keyword}" for keyword in json_schema.DISPENSABLE]):
        if _changes(refusal, *without):
            found = _NO_SUCH_KEYWORD.search(text) if without is named else None
            return refusal.remedy(*without, because=found[0] if found else None)
    return None


def _changes(refusal: Refusal, *without: str) -> bool:
    return bool(adjustments.apply(dict(refusal.body), without))
