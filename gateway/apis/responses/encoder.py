"""A request as a Responses body."""

from msgspec import Raw

from gateway import jsontext
from gateway.apis import adjustments, effort, json_schema, tools
from gateway.apis.base import BackendRequest, EncodeOptions
from gateway.apis.content import CONTINUE, GAP
from gateway.apis.responses import passthrough
from gateway.apis.responses.body import Body
from gateway.apis.responses.history import ResponsesHistory
from gateway.apis.responses.translation import translate
from gateway.config import Profile
from gateway.conversation.blocks import Tool
from gateway.conversation.request import Request
from gateway.jsontext import Json, without

OTHER_TOOLS = "tool_types"  # as in EncodeOptions.unsupported: all but plain functions

_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_LEAST_CAP = 16
_MENDED_BY_TRANSLATION = frozenset({OTHER_TOOLS, "json_schema", "late_system", "developer_role"})


def encode(request: Request, options: EncodeOptions) -> BackendRequest:
    if request.original and _must_translate(request, request.original.body, options):
        request = translate(request)
    sent = BackendRequest(options, "responses", passes_through=bool(request.original))
    sent.left_out |= request.left_out
    if request.original:
        passthrough.fill(sent, request, request.original.body)
    else:
        _translate(sent, request)
    # The API has no stop sequences. To hang up at one, we must see the answer as it comes.
    _complete(sent, stream=request.stream or bool(request.stop_sequences))
    return sent


def _must_translate(request: Request, body: Body, options: EncodeOptions) -> bool:
    """Own servers have only part of the API."""
    if not _MENDED_BY_TRANSLATION.isdisjoint(options.unsupported):
        return True
    if options.backend.profile.responses_via_chat:
        return bool(request.output_schema) or passthrough.has_other_tools(body)
    return False


def _translate(sent: BackendRequest, request: Request) -> None:
    history, body = ResponsesHistory(sent), sent.body
    instruction = _add_format(sent, request.output_schema) if request.output_schema else ""
    if system := jsontext.join([*history.content.system_texts(request.system), instruction], GAP):
        body["instructions"] = system
    history.write(request.messages)
    if (
        request.messages[-1].role == "assistant"
        and history.items
        and history.items[-1].get("role") == "assistant"
    ):
        history.items[-1] = without(history.items[-1], "phase")
        history.add_message("user", [CONTINUE])
    body |= request.sampling
    if request.tools and (named := tools.offer_functions(request, sent, _as_tool)):
        body["tool_choice"] = {"type": "function", "name": named}
    _add_reasoning(sent, request)
    body["input"] = history.items


def _add_format(sent: BackendRequest, schema: Raw) -> str:
    """Returns what the model must be told, where the back end cannot be given the schema."""
    if described := json_schema.as_format(schema, sent.options.backend.profile):
        sent.body["text"] = {"format": {"type": "json_schema", "strict": False} | described}
        if sent.options.backend.profile.responses_via_chat:  # llama.cpp ignores `text`, and reads this
            sent.body["response_format"] = {"type": "json_schema", "json_schema": described}
        return ""
    sent.body["text"] = {"format": {"type": "json_object"}}
    return json_schema.in_words(schema)


def _as_tool(name: str, tool: Tool, profile: Profile) -> Json:
    """Unless told otherwise, the provider makes a schema strict, and every property required."""
    return {"type": "function", "strict": False} | tools.as_function(name, tool, profile)


def _add_reasoning(sent: BackendRequest, request: Request) -> None:
    profile, thinking = sent.options.backend.profile, request.thinking or {}
    wanted = effort.wanted(request)
    level = wanted and effort.nearest(wanted, profile.efforts)
    if request.effort and level != wanted:
        sent.left_out.add("effort")
    if level:
        is_shown = thinking.get("type") != "disabled" and thinking.get("display") != "omitted"
        sent.body["reasoning"] = {"effort": level} | ({"summary": "auto"} if is_shown else {})
    elif thinking.get("type") == "disabled":
        off: Json = dict(profile.thinking_off)
        level = off.pop("reasoning_effort", None)
        sent.body |= off | ({"reasoning": {"effort": level}} if level else {})


def _complete(sent: BackendRequest, *, stream: bool) -> None:
    """Add what every body has, and take out what this back end does not support."""
    options, body = sent.options, sent.body
    body |= {"model": options.model} | ({"stream": True} if stream else {})
    body["include"] = [*dict.fromkeys([*body.get("include", ()), _ENCRYPTED_REASONING])]
    sent.leave_out([*options.unsupported, *([] if options.backend.profile.top_k else ["top_k"])])
    body["store"] = False
    if cap := options.max_tokens:  # never left out: credit depends on it
        least = max(_LEAST_CAP, adjustments.bound(options.unsupported, "max_tokens<") or 0)
        body["max_output_tokens"] = max(cap, least)
        sent.left_out.update(["max_tokens"] if cap < least else [])
    sent.add_operators_fields()
