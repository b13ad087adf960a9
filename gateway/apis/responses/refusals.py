"""The refusals that only a Responses back end makes."""

import dataclasses
import re

from gateway.apis.base import BackendRequest
from gateway.apis.refusals import diagnosis, error_body
from gateway.apis.refusals.diagnosis import Diagnosis, RefusalContext
from gateway.apis.refusals.refusal import wording
from gateway.apis.responses import reasoning
from gateway.apis.responses.encoder import OTHER_TOOLS
from gateway.apis.responses.history import PHASE
from gateway.config.settings import NO_RESPONSES
from gateway.errors import BackendErrorResponse, PromptTooLong
from gateway.jsontext import Json

_NO_SUCH_PATH = (404, 405, 501)
_ABOUT_THE_API = wording(r"responses api|v1/responses|api\.responses|api[- ]version|OperationNotSupported")
_ABOUT_AN_ITEM = wording(r"encrypted[ _]content|\brs_|reasoning'? item|type '?reasoning|item with id")
_ABOUT_INCLUDE = wording(r"encrypted content is not supported|^include\b|\binclude\b.{0,40}not supported")
_ABOUT_TOOL_TYPES = wording(
    r"^tools\W+\d+\W+type|tool.{0,40}\btype\b|\btype\b.{0,20}tool|web_search|namespace|custom"
)
_ABOUT_SUMMARY = wording(r"reasoning\.summary|reasoning summaries")


def diagnose(response: BackendErrorResponse, sent: BackendRequest, context: RefusalContext) -> Diagnosis:
    general = diagnosis.diagnose(response, sent.body, context)
    status, words = response.status or 500, error_body.read(response.body)
    if isinstance(general.error, PromptTooLong) or general.max_tokens or status == 429:
        return general
    text = f"{words.details.get('param') or ''} {words.message} {words.details.get('code')}".strip()
    items = sent.body["input"] if isinstance(sent.body["input"], list) else []
    has_state = any(item.get("type") in ("reasoning", "web_search_call") for item in items)

    def without(what: str, *, in_general: bool = True) -> Diagnosis:
        return dataclasses.replace(general, without=frozenset([what]), in_general=in_general)

    if status == 400 and "include" in sent.body and _ABOUT_INCLUDE.search(text):
        return without("include")
    if has_state and (_ABOUT_AN_ITEM.search(text) or _names_reasoning(text, items)):
        return without(reasoning.REFUSED, in_general=False)
    if context.backend.prefers_responses and (status in _NO_SUCH_PATH or _ABOUT_THE_API.search(text)):
        return without(NO_RESPONSES)
    if status not in (400, 422) or general.without:
        return general
    if _ABOUT_SUMMARY.search(text) and "summary" in sent.body.get("reasoning", ()):
        return without("reasoning.summary")
    if re.search(r"\bphase\b", text) and any("phase" in item for item in items):
        return without(PHASE)
    has_other_tools = any(tool.get("type") != "function" for tool in sent.body.get("tools", ()))
    if has_other_tools and _ABOUT_TOOL_TYPES.search(text):
        return without(OTHER_TOOLS, in_general=False)
    return general


def _names_reasoning(text: str, items: list[Json]) -> bool:
    """Whether it points at a reasoning item by its place, as in `input[3].content`."""
    found = re.search(r"\binput[.\[](\d{1,6})", text)
    return bool(found and int(found[1]) < len(items) and items[int(found[1])].get("type") == "reasoning")
