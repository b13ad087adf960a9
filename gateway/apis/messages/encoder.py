"""A request as a Messages body."""

from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import json_schema, tools
from gateway.apis.adjustments import value_at
from gateway.apis.base import BackendRequest, EncodeOptions
from gateway.apis.content import CONTINUE
from gateway.apis.messages import passthrough, thinking
from gateway.apis.messages.history import MessagesHistory
from gateway.apis.messages.parts import blocks_of, text_block
from gateway.apis.messages.tool_definitions import definition
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import text_of
from gateway.conversation.request import Request, ToolChoice
from gateway.jsontext import Json, without


def encode(request: Request, options: EncodeOptions) -> BackendRequest:
    sent = BackendRequest(options, "messages", passes_through=bool(request.original))
    options.max_tokens = options.max_tokens or options.max_output  # the API requires one
    only_warms_cache = request.max_tokens == 0 and options.backend.profile.is_anthropic
    sent.body = body = {"model": options.model, "max_tokens": 0 if only_warms_cache else options.max_tokens}
    if request.original:
        passthrough.fill(sent, request, request.original)
    else:
        _translate(sent, request)
    _add_stop_sequences(sent, request)
    # To hang up at a stop sequence that the back end does not match, we must see the answer as it comes.
    if request.stream or (request.stop_sequences and not sent.has_stop_sequences):
        body["stream"] = True
    _expect_echo(sent, request)
    sent.leave_out(options.unsupported)
    sent.add_operators_fields()
    return sent


def _translate(sent: BackendRequest, request: Request) -> None:
    body, turns = sent.body, MessagesHistory(sent)
    instruction = _add_format(sent, request.output_schema) if request.output_schema else ""
    system = blocks_of([*turns.content.system_texts(request.system), instruction])
    turns.write(request.messages)
    if request.tools:
        _add_tools(sent, request)
    if system:
        body["system"] = system
    if turns.items and turns.items[-1]["role"] == "assistant":
        _fit_prefill(sent, turns, is_wanted=request.messages[-1].role == "assistant")
    body["messages"] = turns.items
    _add_sampling(sent, request)
    thinking.ask(sent, request)
    thinking.fit(sent, request)
    if "cache_control" not in sent.options.unsupported:
        _mark_for_cache(body)


def _add_format(sent: BackendRequest, schema: Raw) -> str:
    """Returns what the model must be told, where the back end may not hold it to the schema."""
    options, closed = sent.options, json_schema.parsed(schema)
    is_sent = "structured_output" not in options.unsupported and _close(closed)
    if is_sent:
        sent.body["output_config"] = {"format": {"type": "json_schema", "schema": closed}}
    if is_sent and options.backend.profile.is_anthropic:
        return ""
    return f"Answer with only JSON that fits this schema, and no code fence: {jsontext.compact(schema)}"


def _close(schema: Any) -> bool:
    """The API takes only objects that allow no further properties. Returns whether all could be made so."""
    checkpoint()
    if isinstance(schema, list):
        return all(map(_close, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        "properties" not in schema or schema.setdefault("additionalProperties", False) is not False
    ):
        return False
    return all(_close(inner) for name, inner in schema.items() if name not in ("const", "default", "enum"))


def _add_tools(sent: BackendRequest, request: Request) -> None:
    if not (offered := tools.offer(request, sent)):
        return
    defined = tools.definitions(request, offered, sent.options.backend.profile, definition)
    if "strict_tools" in sent.options.unsupported and any("strict" in tool for tool in defined):
        defined = [without(tool, "strict") for tool in defined]
        sent.left_out.add("strict")
    sent.body["tools"] = defined
    if (choice := request.tool_choice or ToolChoice()) != ToolChoice():
        sent.body["tool_choice"] = written = dict[str, Any](type=choice.type)
        if choice.type == "tool":
            written["name"] = tools.backend_name(choice.name or "")
        if choice.disable_parallel_tool_use and choice.type != "none":
            written["disable_parallel_tool_use"] = True


def _fit_prefill(sent: BackendRequest, turns: MessagesHistory, *, is_wanted: bool) -> None:
    last = turns.items[-1]["content"][-1]
    can_continue = is_wanted and last["type"] == "text" and "output_config" not in sent.body
    if not can_continue or "prefill" in sent.options.unsupported:
        turns.add("user", [text_block(CONTINUE if is_wanted else "(Go on.)")])
        return
    text = text_of(last["text"])
    kept = text.rstrip()  # white space at its end is refused, so the model writes that again
    turns.items[-1] = _with_last_block(turns.items[-1], {"text": kept})
    sent.echoed_prefill = text[len(kept) :]


def _expect_echo(sent: BackendRequest, request: Request) -> None:
    echoed, last = sent.options.backend.profile.prefill_echoed, request.messages[-1]
    if last.role == "assistant" and (
        echoed == "always" or (echoed == "unstreamed" and "stream" not in sent.body)
    ):
        sent.echoed_prefill = "".join(block.text or "" for block in last.blocks())


def _add_sampling(sent: BackendRequest, request: Request) -> None:
    sent.body |= request.sampling
    if 1 < sent.body.get("temperature", 0) <= 2:  # the other APIs go up to 2
        sent.body["temperature"] = 1
        sent.left_out.add("temperature")
    if sent.options.backend.profile.is_anthropic and "temperature" in sent.body and "top_p" in sent.body:
        del sent.body["top_p"]
        sent.left_out.add("top_p")


def _add_stop_sequences(sent: BackendRequest, request: Request) -> None:
    stops, options = request.stop_sequences, sent.options
    # A masked back end would match them against placeholders.
    if not stops or options.backend.mask or "stop_sequences" in options.unsupported:
        return
    may_think = value_at(sent.body, "thinking.type") not in (None, "disabled")
    if sent.passes_through or not (sent.tools or may_think or any(map(str.isspace, stops))):
        sent.body["stop_sequences"], sent.has_stop_sequences = stops, True


def _mark_for_cache(body: Json) -> None:
    """Where the preamble ends, where the last request ended, and where this one does."""
    mark, turns = {"cache_control": {"type": "ephemeral"}}, body["messages"]
    if preamble := body.get("system") or body.get("tools"):
        preamble[-1] = preamble[-1] | mark
    turns[-4:] = [_with_last_block(turn, mark) if turn["role"] == "user" else turn for turn in turns[-4:]]


def _with_last_block(turn: Json, fields: Json) -> Json:
    *others, last = turn["content"]
    return turn | {"content": [*others, last | fields]}
