"""What a back end's refusal means: what to tell the client, and what might be tried instead."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gateway.apis.refusals import error_body, features, fields, overflow, schemas
from gateway.apis.refusals.fault import Fault, assign
from gateway.apis.refusals.refusal import Refusal, Remedy, wording
from gateway.config import Backend
from gateway.errors import BackendErrorResponse, BackendFailed, GatewayError

_ABOUT_FORCING = wording(r"tool[ _-]?(?:choice|call|use)|function[ _]call|failed to call")
_ABOUT_SCHEMAS = wording(r"response_format|json|schema|grammar")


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
    refusal = Refusal(words, response.status or words.status or 500, body)
    said = error_body.scrubbed(words.message, context.secrets)
    fault, error = assign(refusal, said, response.retry_after)
    cap, is_accounts = context.max_tokens, fault is Fault.ACCOUNT
    size = overflow.within_account(refusal, cap)
    if not (size or is_accounts):
        size = overflow.examine(refusal, cap, context.window, context.prompt_tokens)
    if isinstance(size, GatewayError):
        return Diagnosis(size)
    if size or is_accounts:
        return Diagnosis(error, fault, max_tokens=size)
    if fault is not Fault.MODEL and (remedy := _remedy(refusal, context)):
        return Diagnosis(error, fault, *remedy)
    if context.forces_tool and "tool_choice" in body:
        if (refusal.status == 500 and fault is not Fault.REQUEST) or _ABOUT_FORCING.search(words.message):
            return Diagnosis(error, fault, frozenset(["tool_choice"]))
    elif context.forces_tool and fault is Fault.REQUEST and _ABOUT_SCHEMAS.search(words.message):
        return Diagnosis(BackendFailed(f"The back end cannot be made to call the tool: {said}"))
    return Diagnosis(error, fault)


def _remedy(refusal: Refusal, context: RefusalContext) -> Remedy | None:
    """From the narrowest reading to the widest."""
    return (
        overflow.least_cap(refusal, context.max_tokens)
        or features.examine(refusal)
        or schemas.examine(refusal)
        or fields.examine(refusal, context.backend)
        or features.examine_roles(refusal)
    )
