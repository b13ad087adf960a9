"""Whose fault a refusal is. Its status often misleads, so its words are read too."""

import enum
import re

from gateway.apis.refusals.refusal import Refusal, wording
from gateway.errors import BackendFailed, BackendRateLimited, GatewayError, InvalidRequest, TooLarge

_NO_FUNDS = wording(
    r"insufficient[ _](?:\w+[ _])?(?:quota|balance|funds|credit)|exceeded[ _](?:your[ _])?current[ _]quota",
    r"(?:balance|credits?) (?:is |are )?(?:too low|insufficient|exhausted|depleted|not enough)",
    r"(?:billing|spend(?:ing)?)[ _](?:hard[ _])?(?:limit|cap|error|not[ _]active)|payment required|arrear",
    r"(?:account|organization) (?:\S+ )?(?:is|has been) (?:suspended|deactivated|disabled|restricted)",
    r"reached your specified API usage limits|out of credits|余额不足|欠费",
)
_FOR_A_WHILE = wording(r"(?:retry|try again) (?:in|after) \d|per[ _-]?(?:minute|second)")
_BAD_KEY = wording(r"api[ _]key (?:not valid|expired)|(?:invalid|incorrect|valid)[ _](?:x-)?api[ _-]key")
_NO_MODEL = wording(
    r"model_not_found|model_decommissioned|invalid[ _]model\b|not a valid model|unknown model\b",
    r"\bmodel (?:\S+ )?(?:does not exist|not exist|not found|has been decommissioned)",
)
_BOTCHED = wording(
    r"tool_use_failed|failed_generation|json_validate_failed|output_parse_failed|malformed_function_call",
    r"(?:failed to|error|could not) pars(?:e|ing) (?:the )?(?:tool|function) call",
    r"tool call validation failed",
    r"failed to parse input at pos|unexpected tokens remaining in message header|model produced invalid",
)
_BUSY = wording(r"overloaded|(?:server|service|model|engine) is (?:too )?busy|temporarily unavailable")
_ABOUT_REQUEST = wording(
    r"(?:input|prompt|content) (?:was|is) flagged|content[ _](?:policy|filter|management)|moderation",
    r"no endpoints found that|(?:load|decode|identify|process) (?:the )?image|image: unknown format",
    r"^jinja exception",
)
_RETRY_AFTER = re.compile(r"[\w ,:.]{1,40}", re.ASCII)


class Fault(enum.Enum):
    REQUEST = enum.auto()
    MODEL = enum.auto()  # bad luck in what it wrote
    ACCOUNT = enum.auto()  # the operator's key, funds or rate limit
    BACKEND = enum.auto()


def assign(refusal: Refusal, said: str, retry_after: str | None) -> tuple[Fault, GatewayError]:
    """Also returns what to tell the client. `said` is the back end's message, without its secrets."""
    status, text = refusal.status, f"{refusal.message} {refusal.codes}"
    if status == 429 and (not _NO_FUNDS.search(text) or _FOR_A_WHILE.search(text)):
        headers = {"retry-after": retry_after} if retry_after and _RETRY_AFTER.fullmatch(retry_after) else {}
        limited = BackendRateLimited("The back end is limiting the gateway's requests.", headers=headers)
        return Fault.ACCOUNT, limited
    if status in (402, 429) or (status != 413 and refusal.says_itself(_NO_FUNDS)):
        return Fault.ACCOUNT, _for_operator("says that the gateway's account is empty or closed", status)
    if status != 401 and _ABOUT_REQUEST.search(text):
        return Fault.REQUEST, InvalidRequest(said)
    if status in (401, 403) or refusal.says_itself(_BAD_KEY):
        return Fault.ACCOUNT, _for_operator("refused the gateway's key or account", status)
    if status == 404 or refusal.says_itself(_NO_MODEL):
        return Fault.BACKEND, _for_operator("knows no such model or path", status)
    if status < 400:
        return Fault.BACKEND, _for_operator("does not answer at its address", status)
    if status == 413:
        return Fault.REQUEST, TooLarge("The request is too large for the back end.")
    if refusal.says_itself(_BOTCHED):
        return Fault.MODEL, BackendFailed("The model wrote a tool call or JSON that cannot be read.")
    if status in (400, 415, 422) and not refusal.says_itself(_BUSY):
        return Fault.REQUEST, InvalidRequest(said or f"The back end refused the request (HTTP {status}).")
    line = said.partition("\n")[0][:300]
    return Fault.BACKEND, BackendFailed(f"The back end failed (HTTP {status}){f': {line}' if line else '.'}")


def _for_operator(what: str, status: int) -> BackendFailed:
    return BackendFailed(f"The back end {what} (HTTP {status}). Tell the gateway's operator.", retry=False)
