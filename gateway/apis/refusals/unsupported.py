"""Recognises a back end saying that it does not support something that a request can do without."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway import jsontext
from gateway.apis.refusals.error_body import ErrorBody
from gateway.config import Backend


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


_HINTS = (
    *("reasoning_effort", "chat_template_kwargs", "thinking", "stream_options", "parallel_tool_calls"),
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens"),
)
_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "top_k": (-1, 10**6)}
_UNSUPPORTED = _words(
    r"(?:not|n't) (?:yet |currently )?support|unsupported|unrecognized|not (?:permitted|allowed|enabled)"
    r"|(?:unknown|unexpected) (?:field|name|param|key|arg)"
)
_OUT_OF_RANGE = _words(r"between|range|(?:less|greater) than|at (?:most|least)|above|below|must be [<>i]")
_ONLY_SOMETIMES = _words(
    r"\bwhen\b|\bunless\b|together|\bboth\b|\btools? with\b|with (?:function |json )|with tools"
)
_REASONING = _words(r"\b(?:thinking|reasoning)\b")
_FEATURES = {
    "images": _words(
        r"(?<!animated )(?<!gif )(?<!svg )(?<!webp )(?<!this )(?<!of )"  # those are about one image
        r"image(?:s|_url| inputs?| content) (?:is|are) (?:not|only) (?:supported|enabled)"
        r"|(?:not|n't|that) support (?:images\b(?! (?:of|in|with|larger))|image (?:input|content)|image_url)"
        r"|(?:not|n't) support (?:vision|multi-?modal)"
        r"|not a multi-?modal model|unknown variant `image_url`|at most 0 image|data required for image input"
    ),
    "files": _words(
        r"file (?:inputs?|content|parts?)(?: types?)? (?:is|are) not supported|not support (?:file|pdf) input"
    ),
    "system_role": _words(r"system role (?:is )?not supported|developer instruction is not enabled"),
    "repeated_roles": _words(r"roles must alternate"),
}


@dataclass(frozen=True, slots=True)
class Unsupported:
    what: str  # as in EncodeOptions.unsupported
    in_general: bool  # true of the model, not just of this request


def examine(words: ErrorBody, body: Mapping[str, Any], backend: Backend) -> Unsupported | None:
    text = words.message
    for feature, wording in _FEATURES.items():
        if found := wording.search(text):
            # A back end may quote the request, or what a URL in it answered. Those words must teach nothing.
            request = jsontext.unescaped(jsontext.encode(body)).lower()
            return Unsupported(
                feature, found[0].lower().encode() not in request and b'url":"http' not in request
            )

    refusal = _UNSUPPORTED.search(text)
    hint = _first_named(f"{words.details.get('param') or ''} {text}", body)
    if not hint and refusal and "reasoning_effort" in body and _REASONING.search(text):
        hint = "reasoning_effort"
    if not hint or not _is_valid(hint, body[hint], backend):
        return None
    if hint == "reasoning_effort":
        if not (refusal or "one of" in text):
            return None
    elif not refusal or _OUT_OF_RANGE.search(text):
        return None

    value = jsontext.spelling(body[hint])
    this_value_only = not refusal or re.search(rf"(?i:\bvalues?\b)|(?<![\w.-]){re.escape(value)}\b", text)
    if hint.startswith("max_"):  # the other name for the cap is tried
        return None if this_value_only else Unsupported(hint, True)
    return Unsupported(f"{hint}={value}" if this_value_only else hint, not _ONLY_SOMETIMES.search(text))


def _first_named(text: str, body: Mapping[str, Any]) -> str | None:
    """A message may go on to list the fields that are supported."""
    return next((word for word in re.findall(r"\w+", text) if word in _HINTS and word in body), None)


def _is_valid(hint: str, value: Any, backend: Backend) -> bool:
    if hint in _RANGES:
        least, most = _RANGES[hint]
        try:
            return least <= float(jsontext.encode(value)) <= most
        except ValueError:
            return False
    if hint in ("chat_template_kwargs", "thinking"):  # only as the gateway itself writes them
        switch, extra = backend.profile.thinking_off.get(hint), backend.body.get(hint, {})
        return isinstance(switch, dict) and isinstance(extra, dict) and value == extra | switch
    if hint == "reasoning_effort":
        return value in ("none", "minimal", "low", "medium", "high", "xhigh")
    return hint != "parallel_tool_calls" or isinstance(value, bool)
