"""What a back end's refusal means: what to tell the client, and what might be tried instead."""

import enum
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gateway.apis.refusals import error_body, overflow, unsupported
from gateway.config import Backend
from gateway.errors import (
    BackendErrorResponse,
    BackendFailed,
    BackendRateLimited,
    GatewayError,
    InvalidRequest,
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


class Fault(enum.Enum):
    REQUEST = enum.auto()
    MODEL = enum.auto()  # bad luck in what it wrote
    ACCOUNT = enum.auto()  # the operator's key, funds or rate limit
    BACKEND = enum.auto()


@dataclass(frozen=True, slots=True)
class Diagnosis:
    error: GatewayError  # for the client, if nothing else works
    fault: Fault = Fault.REQUEST
    without: frozenset[str] = frozenset()  # as in EncodeOptions.unsupported
    in_general: bool = False  # `without` is true of the model, not just of this request
    max_tokens: int | None = None

    @property
    def is_passing(self) -> bool:
        """Whether the same request may work if it is sent again at once."""
        return self.fault in (Fault.MODEL, Fault.BACKEND) and self.error.retry


@dataclass(frozen=True, slots=True)
class RefusalContext:
    """What is known of the refused call besides its body."""

    backend: Backend
    secrets: Sequence[str]  # which no message to a client may hold
    window: int | None
    max_tokens: int | None
    prompt_tokens: Callable[[], int]
    forces_tool: bool = False


def diagnose(response: BackendErrorResponse, body: Mapping[str, Any], context: RefusalContext) -> Diagnosis:
    words = error_body.read(response.body)
    status = response.status or words.status or 500
    said = error_body.scrubbed(words.message, context.secrets)
    if status == 429:
        wait = response.retry_after
        headers = {"retry-after": wait} if wait and _RETRY_AFTER.fullmatch(wait) else {}
        return Diagnosis(
            BackendRateLimited("The back end is limiting the gateway's requests.", headers=headers),
            Fault.ACCOUNT,
        )

    error = _error(status, words.message, said)
    if status in (401, 402, 403):
        return Diagnosis(error, Fault.ACCOUNT)
    match overflow.examine(
        words, context.max_tokens, context.window, context.prompt_tokens, is_refusal=status < 500
    ):
        case int(lower):
            return Diagnosis(error, max_tokens=lower)
        case GatewayError() as too_long:
            return Diagnosis(too_long)
    if without := unsupported.examine(words, body, context.backend):
        return Diagnosis(error, without=frozenset([without.what]), in_general=without.in_general)
    if context.forces_tool and "tool_choice" in body:
        if (status == 500 and isinstance(error, BackendFailed)) or _ABOUT_FORCING.search(words.message):
            return Diagnosis(error, without=frozenset(["tool_choice"]))
    elif context.forces_tool and status in _REFUSED_REQUEST and _ABOUT_SCHEMAS.search(words.message):
        return Diagnosis(BackendFailed(f"The back end cannot be made to call the tool: {said}"))
    if words.details.get("code") == "tool_use_failed":
        return Diagnosis(BackendFailed("The model wrote a tool call that cannot be read."), Fault.MODEL)
    return Diagnosis(error, Fault.BACKEND if isinstance(error, BackendFailed) else Fault.REQUEST)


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
