"""What a back end's complaint means: what to tell the client, and what might be tried instead."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gateway.backends import complaints, overflow, unsupported
from gateway.backends.routing import Target
from gateway.backends.unsupported import Unsupported
from gateway.errors import (
    BackendComplaint,
    BackendFailed,
    GatewayError,
    InvalidRequest,
    RateLimited,
    TooLarge,
)

_REFUSED_REQUEST = (400, 415, 422)
_DAMAGED_IMAGE = re.compile(
    r"(?:load|decode|identify|process) (?:the )?image|image: unknown format", re.IGNORECASE
)
_BAD_KEY = re.compile(
    r"api[ _]key (?:not valid|expired)|(?:invalid|incorrect|valid) api[ _]key", re.IGNORECASE
)
_ABOUT_FORCING = re.compile(r"tool[ _-]?(?:choice|call|use)|function[ _]call|failed to call", re.IGNORECASE)
_ABOUT_SCHEMAS = re.compile(r"response_format|json|schema|grammar", re.IGNORECASE)
_RETRY_AFTER = re.compile(r"[\w ,:.]{1,40}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    error: GatewayError  # for the client, if nothing else works
    without: Unsupported | None = None
    max_tokens: int | None = None


def diagnose(
    complaint: BackendComplaint,
    target: Target,
    body: Mapping[str, Any],
    prompt_tokens: Callable[[], int],
    *,
    forces_tool: bool,
) -> Diagnosis:
    words = complaints.read(complaint.body)
    status = complaint.status or words.status or 500
    said = complaints.scrubbed(words.message, target.endpoint.site.secrets)
    if status == 429:
        wait = complaint.retry_after
        headers = {"retry-after": wait} if wait and _RETRY_AFTER.fullmatch(wait) else {}
        return Diagnosis(RateLimited("The back end is limiting the gateway's requests.", headers=headers))

    error = _error(status, words.message, said)
    if status in (401, 402, 403):
        return Diagnosis(error)
    cap = body.get("max_tokens") or body.get("max_completion_tokens")
    match overflow.examine(words, cap, target.window, prompt_tokens, is_refusal=status < 500):
        case int(lower):
            return Diagnosis(error, max_tokens=lower)
        case GatewayError() as too_long:
            return Diagnosis(too_long)
    if without := unsupported.examine(words, body, target.endpoint.site.backend):
        return Diagnosis(error, without)
    if forces_tool and "tool_choice" in body:
        if (status == 500 and isinstance(error, BackendFailed)) or _ABOUT_FORCING.search(words.message):
            return Diagnosis(error, Unsupported("tool_choice", in_general=False))
    elif forces_tool and status in _REFUSED_REQUEST and _ABOUT_SCHEMAS.search(words.message):
        return Diagnosis(BackendFailed(f"The back end cannot be made to call the tool: {said}"))
    return Diagnosis(error)


def _error(status: int, message: str, said: str) -> GatewayError:
    if 401 <= status <= 404 or (status == 400 and _BAD_KEY.search(message)):
        why = "knows no such model or path" if status == 404 else "refused the gateway's key or account"
        return BackendFailed(f"The back end {why} (HTTP {status}). Tell the gateway's operator.", retry=False)
    if status == 413:
        return TooLarge("The request is too large for the back end.")
    if status in _REFUSED_REQUEST or _DAMAGED_IMAGE.search(message):
        return InvalidRequest(said or f"The back end refused the request (HTTP {status}).")
    first_line = said.partition("\n")[0][:300]
    return BackendFailed(f"The back end failed (HTTP {status}){f': {first_line}' if first_line else '.'}")
