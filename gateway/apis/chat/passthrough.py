"""What of a Chat Completions client's own request goes on to a Chat Completions back end."""

import hashlib
import re
from typing import Any

from gateway import jsontext
from gateway.apis.attachments import names_media
from gateway.apis.base import BackendRequest
from gateway.apis.chat import roles
from gateway.apis.chat.history import NO_REASONING
from gateway.apis.chat.parts import allowed_parts
from gateway.apis.content import as_user_text
from gateway.apis.history import write_items
from gateway.apis.tools import backend_id
from gateway.concurrency.fairness import checkpoint
from gateway.config import Profile
from gateway.conversation.request import Request
from gateway.jsontext import Json

_READ_BY_THE_GATEWAY = frozenset(
    {"model", "messages", "max_tokens", "max_completion_tokens", "stream", "stream_options", "n"}
    | {"user", "safety_identifier"}
)
# Every other field passes, unless its name is one of these or has one of these words in it.
_WITHHELD = frozenset(
    # They choose another model, adapter or server.
    {"model", "models", "fallback", "fallbacks", "route", "router", "provider", "preset", "lora", "adapter"}
    | {"deployment", "engine", "api", "host", "port", "bootstrap", "rank", "headers", "extra", "litellm"}
    # They cost more than is metered, get around the cap, or go before other tenants' requests.
    | {"best_of", "beam", "beams", "n_cmpl", "num_generations", "num_return_sequences", "candidate_count"}
    | {"predict", "max_new_tokens", "max_output_tokens", "max_length", "generation_config", "options"}
    | {"tier", "priority", "speed", "plugins", "search", "compound", "modalities", "retention", "retries"}
    | {"prompt_logprobs", "hidden", "experts", "num_ctx", "keep_alive", "speculative", "mock"}
    # They name state at the provider, or a person.
    | {"id", "rid", "store", "metadata", "session", "conversation", "thread", "container", "cached", "slot"}
    | {"kv", "data_sources", "mcp", "user", "tags", "trace"}
    # The server would run them, or read a prompt from them that is neither counted nor masked.
    | {"chat_template", "processor", "processors", "xargs", "custom", "embeds", "prompt", "input_ids"}
    | {"response_fields", "verbose", "debug"}
    # The server would fetch them, or open them on its own disk.
    | {"image", "images", "audio", "video", "videos", "file", "files", "media", "url", "urls", "path"}
)
_CACHE_KEYS = ("prompt_cache_key", "cache_salt")
_TEMPLATE_OVERRIDES = ("chat_template", "tokenize")  # vLLM takes these from the template's arguments too
# Go's servers would take `Model` for `model`, and some others `maxTokens` for `max_tokens`.
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_PLAIN_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})


def fill(sent: BackendRequest, request: Request, original: Json) -> None:
    options = sent.options
    for name, value in original.items():
        if value is None or name in _READ_BY_THE_GATEWAY:
            continue
        if name in _CACHE_KEYS:
            key = jsontext.encode([options.organisation, value])
            sent.body[name] = hashlib.sha256(key).hexdigest()[:32]
        elif _is_withheld(name, value):
            sent.left_out.add(name[:64])
        else:
            sent.body[options.backend.profile.seed_field if name == "seed" else name] = value
    given = original["messages"]
    messages = write_items(
        sent, given, lambda items, start, end: items.extend(_message(sent, each) for each in given[start:end])
    )
    sent.body["messages"] = _refitted(sent, messages) if options.unsupported else messages
    sent.tools = {tool.name: tool for tool in request.tools if tool.name}
    sent.choices = request.choices
    if request.choices > 1:
        sent.body["n"] = request.choices
    # A masked back end would match them against placeholders.
    if options.backend.mask or "stop" in options.unsupported:
        sent.body.pop("stop", None)
    sent.has_stop_sequences = "stop" in sent.body


def _is_withheld(name: str, value: Any) -> bool:
    if name == "chat_template_kwargs":
        return not isinstance(value, dict) or any(each in value for each in _TEMPLATE_OVERRIDES)
    if name == "add_generation_prompt":
        return False
    return not _PLAIN_NAME.fullmatch(name) or not _WITHHELD.isdisjoint([name, *name.split("_")])


def _refitted(sent: BackendRequest, messages: list[Json]) -> list[Json]:
    """The client's messages, changed only where the back end has refused their form."""
    unsupported, profile = sent.options.unsupported, sent.options.backend.profile
    fitted: list[Json] = []
    for given in messages:
        checkpoint()
        message = dict(given)
        _fit_role(sent, message, is_first=not fitted)
        if "content_parts" in unsupported and isinstance(message.get("content"), list):
            message["content"] = roles.merged([message["content"]])
        if "missing_reasoning" in unsupported and message["role"] == "assistant":
            reasoning = message.get("reasoning_content") or message.get("reasoning")
            message["reasoning_content"] = reasoning or NO_REASONING
        if "long_ids" in unsupported:
            _shorten_ids(message, profile)
        fitted.append(message)
    return list(roles.alternating(fitted)) if "repeated_roles" in unsupported else fitted


def _fit_role(sent: BackendRequest, message: Json, *, is_first: bool) -> None:
    unsupported, role = sent.options.unsupported, message["role"]
    if role not in ("system", "developer"):
        return
    if "system_role" in unsupported or ("late_system" in unsupported and not is_first):
        text = roles.merged([message.get("content")])
        message |= {"role": "user", "content": text if isinstance(text, list) else as_user_text(text)}
    elif "developer_role" in unsupported:
        message["role"] = "system"
    if message["role"] != role:
        sent.left_out.add(f"role:{role}")


def _shorten_ids(message: Json, profile: Profile) -> None:
    if isinstance(id := message.get("tool_call_id"), str):
        message["tool_call_id"] = backend_id(id, profile)
    if isinstance(calls := message.get("tool_calls"), list):
        message["tool_calls"] = [
            call | {"id": backend_id(str(call.get("id")), profile)} if isinstance(call, dict) else call
            for call in calls
        ]


def _message(sent: BackendRequest, message: Json) -> Json:
    content: Any = message.get("content")
    if content is not None and not isinstance(content, str):
        message = message | {"content": allowed_parts(sent, content)}
    if message.keys() <= _PLAIN_FIELDS:
        return message
    kept = {}
    for name, value in message.items():
        checkpoint()
        if not names_media(name):
            kept[name] = value
        elif name == "images" and isinstance(value, list):  # OpenRouter's, in an assistant's message
            kept[name] = [part for part in allowed_parts(sent, value) if "image_url" in part]
        elif value:
            sent.left_out.add(name[:64])
    return kept
