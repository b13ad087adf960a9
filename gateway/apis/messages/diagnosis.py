"""The refusals that only a Messages back end makes. The rest are read as any API's are."""

import dataclasses
import re
from collections.abc import Iterator

from gateway.apis.adjustments import value_at
from gateway.apis.base import BackendRequest
from gateway.apis.messages import signatures
from gateway.apis.messages.passed_turns import SERVER_BLOCKS_REFUSED
from gateway.apis.refusals import diagnosis, error_body
from gateway.apis.refusals.diagnosis import Diagnosis, RefusalContext
from gateway.apis.refusals.refusal import wording
from gateway.conversation.request import SAMPLING
from gateway.errors import BackendErrorResponse, Overloaded, PromptTooLong

_STATUSES = {  # of an error that comes as an event
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_NO_FUNDS = wording(r"^your credit balance is too low|^you have reached your .{0,40}usage limits")
_NO_ROOM = wording(r"exceed context limit: (\d{1,9}) \+ \d{1,9} > (\d{1,9})")
_BAD_THOUGHT = wording(r"signature|thinking`? blocks?|expected `?thinking|redacted_thinking")
_BAD_RESULT = wording(r"encrypted_(?:content|index)|server_tool_use|srvtoolu_")
_NOT_TAKEN = wording(
    r"(?:not|n't) (?:yet |currently )?(?:support|permitted|allowed|available)|unsupported|deprecated"
    r"|does not match any of the expected|input should be|unexpected"
)
_SYSTEM_TURN = wording(r"role\W{1,4}system|system\W{0,2} (?:role|message)|messages\.\d+\.role")


def diagnose(response: BackendErrorResponse, sent: BackendRequest, context: RefusalContext) -> Diagnosis:
    words = error_body.read(response.body)
    said, status = words.message, response.status or _STATUSES.get(str(words.details.get("type")))
    if _NO_FUNDS.search(said):
        status = 402
    told = BackendErrorResponse(response.body, status, response.retry_after)
    found = diagnosis.diagnose(told, sent.body, context)
    if status == 529 and sent.passes_through:  # Claude Code waits longer for this one
        return dataclasses.replace(found, error=Overloaded("The back end is overloaded."))
    if status not in (400, 422, 500):
        return found
    if figures := _NO_ROOM.search(said):
        prompt, window = map(int, figures.groups())
        if prompt >= window:
            return Diagnosis(PromptTooLong(prompt, window - 1))
        return Diagnosis(found.error, max_tokens=window - prompt)
    if not (found.max_tokens or isinstance(found.error, PromptTooLong)):
        for without, in_general in _remedies(said, sent):
            if without not in sent.options.unsupported:
                return Diagnosis(found.error, without=frozenset([without]), in_general=in_general)
    return found


def _remedies(said: str, sent: BackendRequest) -> Iterator[tuple[str, bool]]:
    """What to do without, and whether the model would always refuse it."""
    body, is_not_taken = sent.body, bool(_NOT_TAKEN.search(said))
    if _BAD_THOUGHT.search(said):
        yield signatures.REFUSED, False
        if value_at(body, "thinking.type") == "enabled":
            yield "thinking", False
    if _BAD_RESULT.search(said) and sent.passes_through:
        yield SERVER_BLOCKS_REFUSED, False
    if _SYSTEM_TURN.search(said) and sent.passes_through:
        yield "system_role", False
    for name in SAMPLING:
        if name in body and re.search(rf"{name}`? is deprecated", said):
            yield name, True
    kind = value_at(body, "thinking.type")
    if (
        is_not_taken
        and isinstance(kind, str)
        and "thinking" in said
        and (kind in said or "support thinking" in said)
    ):
        yield f"thinking:{kind}", True
    if sent.passes_through:  # the rest is what the gateway chose to send
        return
    if "prefill" in said or "must end with a user" in said:
        yield "prefill", is_not_taken
    if "cache_control" in said:
        yield "cache_control", is_not_taken
    if "top_p" in body and "cannot both" in said:
        yield "top_p", False
    if value_at(body, "output_config.format") and re.search(r"output[_ ]?(?:config\.)?format|chema", said):
        yield "structured_output", False
    if "tools" in body and re.search(r"strict|^tools\.\d+\.custom: |compil", said):
        yield "strict_tools", False
