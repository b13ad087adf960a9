"""Finds the field of the body that a refusal names, and the values that it allows there."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gateway import jsontext
from gateway.apis import adjustments, effort
from gateway.apis.adjustments import CAP_FIELDS, DEFAULT, value_at
from gateway.apis.refusals.refusal import UNSUPPORTED, Refusal, Remedy, wording
from gateway.config import Backend

# Without one of these it would be another request, so the client gets the refusal.
_ESSENTIAL = frozenset(
    {"model", "messages", "input", "system", "instructions", "stream", "n", "store", "tools", "functions"}
    | {"function_call", "response_format", "text", "text.format", "output_config", "output_config.format"}
    | {"output_format", "thinking.type", "thinking.budget_tokens", "continue_final_message"}
    | {"add_generation_prompt", "type", "role", "content", "id", "function", "arguments", "parameters"}
    | {"tool_calls", "tool_call_id", "call_id", "output", "input_schema", "description", "source"}
    | {"image_url", "file", "signature", "tool_use_id", "data", "url"}
)
_WITH_SETTINGS = ("reasoning", "output_config", "text", "thinking", "chat_template_kwargs", "stream_options")
_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "top_k": (-1, 10**6)}
_LONGEST_VALUE = 80

_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_AND = re.compile(r"[\s,'\"`]*(?:(?:and|or)[\s'\"`]+)?")
_IN_AN_ITEM = re.compile(r"\b(?:messages|input|tools|system)\W{1,3}\d")
_ONE_VALUE = wording(
    r"only (?:the default )?\(?[\d.]+\)? (?:value )?is (?:allowed|supported)",
    r"(?:may|can) only be (?:set to )?[\d.]+|must be (?:set to |exactly )?[\d.]+(?:$|\.? (?:for|when|with))",
    r"only (?:supports|accepts) \w+ ?= ?[\d.]+",
)
_BAD_VALUE = wording(
    r"between|range|(?:less|greater) than|at (?:most|least)|above|below|must be [<>i]",
    r"(?:unsupported|invalid) type",
)
_VALUE = wording(r"\bvalues?\b")
_ONLY_SOMETIMES = wording(
    r"\bwhen\b|\bunless\b|\bwhile\b|together|\bboth\b|\btools? with\b|with (?:function |json |tools)",
    r"incompatible|combined|\bonly\b.{0,30}\b(?:with|if)\b",
)
_ABOUT_EFFORT = wording(r"\b(?:effort|think|thinking|reasoning)\b|budget 0")
_CANNOT_BE_OFF = wording(r"mandatory|cannot be (?:disabled|turned off)|budget 0|only works in thinking")
_LISTS_VALUES = wording(
    r"(?<!un)(?<!in)(?:supported|valid|allowed|available|accepted) (?:\w+ )?(?:type|value|level|option)s",
    r"one of|(?:must|should) be|(?<!un)expected|\bset \S+ to|only supports?|supported:",
)


def examine(refusal: Refusal, backend: Backend) -> Remedy | None:
    if remedy := _in_items(refusal):
        return remedy
    named, body = _named(refusal), refusal.body
    path = next((path for path in effort.FIELDS if value_at(body, path) is not None), None)
    if named and named[0] in effort.FIELDS:
        return _effort(refusal, named[0])
    if path and _ABOUT_EFFORT.search(refusal.message) and (not named or path.startswith(f"{named[0]}.")):
        return _effort(refusal, path)
    return _settings(refusal, named, backend) if named else None


def _paths(body: Mapping[str, Any]) -> dict[str, str]:
    """Each field's path, by the words that may stand for it."""
    paths = {"reasoning_effort": "reasoning_effort"} if "messages" in body else {}  # it may be demanded
    for name in _WITH_SETTINGS:
        if isinstance(inner := adjustments.opened(body.get(name)), dict):
            for each in inner:
                paths[each] = paths[f"{name}.{each}"] = f"{name}.{each}"
    paths |= {name: name for name in body if name not in adjustments.FEATURES}
    return {word: path for word, path in paths.items() if path not in _ESSENTIAL and word not in _ESSENTIAL}


def _named(refusal: Refusal) -> list[str]:
    """The first field that is named, and any listed with it. A message may go on to name the right ones."""
    paths, text = _paths(refusal.body), refusal.message
    if refusal.param in paths:
        return [paths[refusal.param]]
    named: list[str] = []
    end = 0
    for found in _NAME.finditer(text):
        name = found[0].removeprefix("body.").removeprefix("generation_config.")
        path = paths.get(name) or paths.get(name.partition(".")[0])
        if path and named and not _AND.fullmatch(text, end, found.start()):
            break
        if path:
            named, end = [*named, path], found.end()
    return named


def _settings(refusal: Refusal, named: list[str], backend: Backend) -> Remedy | None:
    text, path = refusal.message, named[0]
    if path == "stop":  # the gateway can match them itself
        return Remedy(frozenset([path]), in_general=False)
    one_value = _ONE_VALUE.search(text)
    found = one_value or UNSUPPORTED.search(text)
    if not found or _BAD_VALUE.search(text):
        return None
    if sometimes := _ONLY_SOMETIMES.search(text):
        named = named[-1:]  # of two that exclude each other, one may stay
    without = [_spelt(refusal, each, backend, is_value=bool(one_value)) for each in named]
    if not all(without):
        return None
    return refusal.remedy(*without, because=None if sometimes else _phrase(text, path, found))


def _phrase(text: str, path: str, reason: re.Match[str]) -> str | None:
    """From the field's name to the words that refuse it. None if that is about something inside the field."""
    name = path.rpartition(".")[2]
    if re.search(rf"{re.escape(name)}[.\[]\w", text):
        return None
    at = text.find(name) if name in text else reason.start()
    return text[min(at, reason.start()) : max(at + len(name), reason.end())]


def _spelt(refusal: Refusal, path: str, backend: Backend, *, is_value: bool) -> str:
    """What to do without: the field, or only this value of it. Empty if the client must mend its value."""
    value = value_at(refusal.body, path)
    spelling = jsontext.spelling(value)
    if value is None or not _NAME.fullmatch(path) or not _is_valid(path, spelling):
        return ""
    is_value = is_value or bool(_VALUE.search(refusal.message)) or _has_word(refusal.message, spelling)
    if path in CAP_FIELDS:  # the other name for the cap is tried
        return "" if is_value else path
    if isinstance(value, dict):
        switch, extra = backend.profile.thinking_off.get(path), backend.body.get(path, {})
        if path == "stream_options" or (switch and isinstance(extra, dict) and value == extra | switch):
            return path
    if is_value or path in ("tool_choice", *_WITH_SETTINGS):
        return f"{path}={spelling}" if len(spelling) <= _LONGEST_VALUE else ""
    return path


def _has_word(text: str, word: str) -> bool:
    return len(word) <= _LONGEST_VALUE and bool(re.search(rf"(?<![\w.-]){re.escape(word)}\b", text))


def _is_valid(path: str, spelling: str) -> bool:
    if path in _RANGES:
        least, most = _RANGES[path]
        try:
            return least <= float(spelling) <= most
        except ValueError:
            return False
    if path == "tool_choice":
        return spelling == "auto"
    return path != "parallel_tool_calls" or spelling in ("true", "false")


def _effort(refusal: Refusal, path: str) -> Remedy | None:
    text, levels = refusal.message, (effort.OFF, *effort.LEVELS)
    sent = value_at(refusal.body, path) or DEFAULT
    if sent not in (DEFAULT, *levels):
        return None
    cue = _LISTS_VALUES.search(text)
    listed = re.findall(r"[a-z]+", text[cue.end() :].lower()) if cue else []
    allowed = {word for word in listed if word in (DEFAULT, *levels)} - {sent}
    found = (cue if allowed else None) or _CANNOT_BE_OFF.search(text) or UNSUPPORTED.search(text)
    if not found:
        return None
    if allowed:
        refused = {*levels, *([DEFAULT] if allowed == {effort.OFF} else [])} - allowed
        without = [f"{path}={level}" for level in refused]
    elif _CANNOT_BE_OFF.search(text) or _VALUE.search(text) or _has_word(text.lower(), sent):
        without = [f"{path}={sent}"]
    else:
        without = [path]
    because = None if _ONLY_SOMETIMES.search(text) else text[max(found.start() - 12, 0) : found.end() + 12]
    return refusal.remedy(*without, because=because)


def _in_items(refusal: Refusal) -> Remedy | None:
    """A field of a message, a part or a tool, such as `reasoning_content` or `cache_control`."""
    text = f"{refusal.param} {refusal.message}"
    found = UNSUPPORTED.search(text)
    if not found or _BAD_VALUE.search(text) or _VALUE.search(text):
        return None
    has_path = bool(_IN_AN_ITEM.search(text))
    words = [word for word in re.findall(r"\w+", text, re.ASCII) if has_path or "_" in word]
    present = set(_item_fields(refusal.body)) if words else set()
    name = next((word for word in words if word in present and word not in _ESSENTIAL), None)
    if not name or (name in refusal.body and not has_path):
        return None
    return refusal.remedy(f"*.{name}", because=_phrase(text, name, found))


def _item_fields(body: Mapping[str, Any]) -> Iterator[str]:
    for item in adjustments.items(body):
        yield from (name for name in item if name != item.get("type") and (name != "name" or "role" in item))
