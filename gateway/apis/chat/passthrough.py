"""What of a Chat Completions client's own request goes on to a Chat Completions back end."""

from typing import Any

from gateway.apis.base import BackendRequest
from gateway.apis.chat.parts import allowed_parts
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.request import Request
from gateway.jsontext import Json

# Not everything: some back ends have fields that choose another model or price, or store the prompt.
_PASSED = frozenset(
    {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format", "stop"}
    | {"temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "logprobs", "top_logprobs"}
    | {"presence_penalty", "frequency_penalty", "repetition_penalty"}
    | {"reasoning_effort", "verbosity", "chat_template_kwargs"}
)
_SET_BY_THE_GATEWAY = frozenset(
    {"model", "messages", "max_tokens", "max_completion_tokens", "stream", "stream_options", "n"}
)
_PLAIN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
# Some servers take media from these fields of a message, or find state of the provider's by them.
_MEDIA_FIELDS = ("image", "audio", "video", "file", "attachment", "media", "document", "url", "path")


def fill(sent: BackendRequest, request: Request, original: Json) -> None:
    given = {name: value for name, value in original.items() if value is not None}
    sent.body |= {name: value for name, value in given.items() if name in _PASSED}
    sent.left_out |= given.keys() - _PASSED - _SET_BY_THE_GATEWAY
    sent.body["messages"] = [_message(sent, message) for message in given["messages"]]
    sent.tools = {tool.name: tool for tool in request.tools if tool.name}
    sent.choices = request.choices
    if request.choices > 1:
        sent.body["n"] = request.choices
    if sent.options.backend.mask:  # the back end would match them against placeholders
        sent.body.pop("stop", None)
    sent.has_stop_sequences = "stop" in sent.body


def _message(sent: BackendRequest, message: Json) -> Json:
    content: Any = message.get("content")
    if content is not None and not isinstance(content, str):
        message = message | {"content": allowed_parts(sent, content)}
    if message.keys() <= _PLAIN_FIELDS:
        return message
    kept = {}
    for name, value in message.items():
        checkpoint()
        if not any(word in name.lower() for word in _MEDIA_FIELDS):
            kept[name] = value
        elif name == "images" and isinstance(value, list):  # OpenRouter's, in an assistant's message
            kept[name] = allowed_parts(sent, value)
        elif value:
            sent.left_out.add(name[:64])
    return kept
