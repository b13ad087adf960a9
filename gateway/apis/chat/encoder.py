"""A request as a Chat Completions body."""

from msgspec import Raw

from gateway.apis import effort, json_schema, tools
from gateway.apis.base import BackendRequest, EncodeOptions
from gateway.apis.chat import passthrough, roles
from gateway.apis.chat.history import ChatHistory
from gateway.apis.content import CONTINUE
from gateway.config import Profile
from gateway.conversation.blocks import Tool, present, text_of
from gateway.conversation.request import Request
from gateway.jsontext import Json

_TURNS_WITH_MARKS = 20  # Anthropic looks no further back for a cached prefix
_TEMPLATE_THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}}


def encode(request: Request, options: EncodeOptions) -> BackendRequest:
    sent = BackendRequest(options, "chat/completions", passes_through=bool(request.original))
    if request.original:
        passthrough.fill(sent, request, request.original.body)
        if "json_schema" in options.unsupported and request.output_schema:
            _describe_format(sent, request.output_schema)
    else:
        _translate(sent, request)
    _complete(sent, stream=_streams(sent, request))
    return sent


def _streams(sent: BackendRequest, request: Request) -> bool:
    """To hang up at a stop sequence that the back end does not match, we must see the answer as it comes."""
    return request.stream or bool(request.stop_sequences and not sent.has_stop_sequences)


def _translate(sent: BackendRequest, request: Request) -> None:
    history = ChatHistory(sent)
    instruction = _add_format(sent, request.output_schema) if request.output_schema else ""
    history.write(request.messages)
    history.add_opening(request.system, instruction)
    sent.body |= request.sampling
    if request.tools and (named := tools.offer_functions(request, sent, _as_tool)):
        sent.body["tool_choice"] = {"type": "function", "function": {"name": named}}
    _add_thinking(sent, request)
    _add_stop_sequences(sent, request)
    if request.messages[-1].role == "assistant" and history.items[-1]["role"] == "assistant":
        _add_prefill(sent, history, stream=_streams(sent, request))
    sent.body["messages"] = history.finished()
    told = sent.options.backend.profile.caches_when_told
    if told and sent.options.model.startswith(tuple(told)) and _asks_for_caching(request):
        sent.body["cache_control"] = {"type": "ephemeral"}


def _asks_for_caching(request: Request) -> bool:
    contents = [request.system, *(turn.content for turn in request.messages[-_TURNS_WITH_MARKS:])]
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    return request.caches_all or any(present(block.cache_control) for block in blocks)


def _add_format(sent: BackendRequest, schema: Raw) -> str:
    """Returns what the model must be told, where the back end cannot be given the schema."""
    if described := json_schema.as_format(schema, sent.options.backend.profile):
        sent.body["response_format"] = {"type": "json_schema", "json_schema": described}
        return ""
    sent.body["response_format"] = {"type": "json_object"}
    return json_schema.in_words(schema)


def _describe_format(sent: BackendRequest, schema: Raw) -> None:
    """For a client's own messages, where the back end has refused to be given the schema."""
    messages, instruction = sent.body["messages"], _add_format(sent, schema)
    if messages[-1]["role"] == "user":
        messages[-1] = messages[-1] | {"content": roles.merged([messages[-1].get("content"), instruction])}
    else:
        messages.append({"role": "user", "content": instruction})
    sent.left_out.add("json_schema")


def _as_tool(name: str, tool: Tool, profile: Profile) -> Json:
    return {"type": "function", "function": tools.as_function(name, tool, profile)}


def _add_thinking(sent: BackendRequest, request: Request) -> None:
    profile = sent.options.backend.profile
    mode = request.thinking and request.thinking.get("type")
    wanted = effort.wanted(request)
    level = wanted and effort.nearest(wanted, profile.efforts)
    if request.effort and level != wanted:
        sent.left_out.add("effort")
    if not level and mode in ("enabled", "adaptive"):
        level = effort.nearest("medium", profile.efforts)
    is_forced = sent.body.get("tool_choice") not in (None, "auto", "none")
    if profile.forced_tool == "without_thinking" and is_forced:
        if level:
            sent.left_out.add("thinking")
        level, mode = None, "disabled"
    if level:
        sent.body["reasoning_effort"] = level
    elif mode == "disabled":
        sent.body |= profile.thinking_off


def _add_stop_sequences(sent: BackendRequest, request: Request) -> None:
    backend = sent.options.backend
    # A back end would also stop inside reasoning, tool calls and placeholders.
    only_text = not (sent.tools or backend.mask or "reasoning_effort" in sent.body)
    fits = 0 < len(request.stop_sequences) <= backend.profile.stop_limit
    if only_text and fits and {"stop", "stop_sequences"}.isdisjoint(sent.options.unsupported):
        sent.body["stop"], sent.has_stop_sequences = request.stop_sequences, True


def _add_prefill(sent: BackendRequest, history: ChatHistory, *, stream: bool) -> None:
    profile, last = sent.options.backend.profile, history.items[-1]
    if profile.prefill == "continue_final_message":
        sent.body |= {"continue_final_message": True, "add_generation_prompt": False}
    elif profile.prefill == "prefix":
        history.items[-1] = last | {"prefix": True}
    elif profile.prefill == "instruct":
        history.add_user([CONTINUE])
    if profile.prefill_echoed == "always" or (profile.prefill_echoed == "unstreamed" and not stream):
        sent.echoed_prefill = text_of(last["content"])
    sent.path = profile.prefill_path or sent.path
    if "thinking_prefill" in sent.options.unsupported:
        if sent.body.pop("reasoning_effort", None):
            sent.left_out.add("thinking")
        sent.body |= profile.thinking_off or _TEMPLATE_THINKING_OFF


def _complete(sent: BackendRequest, *, stream: bool) -> None:
    """Add what every body has, and take out what this back end does not support."""
    options, body, profile = sent.options, sent.body, sent.options.backend.profile
    body["model"] = options.model
    if stream:
        body["stream"] = True
        if profile.stream_options:
            body["stream_options"] = {"include_usage": True}
    sent.leave_out(options.unsupported)
    if not profile.top_k and body.pop("top_k", None) is not None:
        sent.left_out.add("top_k")
    if options.max_tokens:  # never left out: credit depends on it
        usual = profile.max_tokens_field
        other = "max_tokens" if usual != "max_tokens" else "max_completion_tokens"
        body[other if usual in options.unsupported else usual] = options.max_tokens
    sent.add_operators_fields()
