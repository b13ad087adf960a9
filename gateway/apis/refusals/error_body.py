"""Reads a back end's error body, of whatever shape, and makes its words fit for a client."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gateway import jsontext

_LONGEST = 2000
_STACK_TRACE = re.compile(r'Traceback \(most recent|\bFile "[^"]*", line \d|\n\s+at \S|goroutine \d+ \[')
_PRIVATE = re.compile(
    r"https?://[^\s\"')]+|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|\[[0-9a-f:]*:[0-9a-f:]+\]:\d+"
    r"|\b(?:sk|gsk|org)[-_][\w*.-]{6,}|\bBearer \S+"
)


@dataclass(frozen=True, slots=True)
class ErrorBody:
    message: str
    details: dict[str, Any]  # the object that held it: its code, type, param and any figures

    @property
    def status(self) -> int | None:
        """An error inside a 200 may say which status it stands for."""
        code = str(self.details.get("code") or self.details.get("status_code") or self.details.get("status"))
        return int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else None


def read(body: bytes) -> ErrorBody:
    try:
        words = _find(jsontext.decode(body, jsontext.ANY), {})
    except (jsontext.BadJson, RecursionError):
        text = body[:_LONGEST].decode(errors="replace")
        words = ErrorBody("" if text.lstrip().startswith("<") else text, {})  # a proxy's HTML says nothing
    # llama.cpp quotes its template's source before what the template has to say.
    message = words.message[max(words.message.rfind("Jinja Exception: "), 0) :]
    return ErrorBody(message.strip()[:_LONGEST], words.details)


def _find(value: Any, holder: dict[str, Any]) -> ErrorBody:
    match value:
        case str():
            return ErrorBody(value, holder)
        case {"loc": list(path), "msg": str(message)}:  # pydantic; its `input` would repeat the prompt
            return ErrorBody(f"{'.'.join(map(str, path))}: {message}", holder)
        case {"metadata": {"raw": str(raw)}}:  # OpenRouter, quoting its provider
            return ErrorBody(read(raw.encode()).message, value)
        case dict():
            inner = value.get("error")
            if not isinstance(inner, dict):
                inner = value.get("message") or inner or value.get("detail")
            return _find(inner, value)
        case [_, *_]:
            found = [_find(item, holder) for item in value[:10]]
            return ErrorBody("; ".join(words.message for words in found), found[0].details)
    return ErrorBody("", holder)


def scrubbed(message: str, secrets: Iterable[str]) -> str:
    if trace := _STACK_TRACE.search(message):
        message = message[: trace.start()].strip()
    message = _PRIVATE.sub("[hidden]", message)
    for secret in filter(None, secrets):
        # A host may be named `vllm` or `model`, and a key `x`: inside other words they give nothing away.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w-]){re.escape(secret)}(?![\w-])"
        message = re.sub(pattern, "[hidden]", message)
    return message
