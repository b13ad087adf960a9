"""Ollama's own API, for what its /v1 does not tell: a model's window, and whether a prompt fits it."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis.adjustments import value_at
from gateway.apis.base import Fetch
from gateway.concurrency.fairness import checkpoint
from gateway.errors import BackendErrorResponse
from gateway.jsontext import Json

TRIAL_PATH = "/api/chat"


def loaded_windows(fetch: Fetch) -> dict[str, int] | None:
    """The window of each model that is loaded. None if this is not Ollama."""
    try:
        loaded = value_at(jsontext.decode(fetch("/api/ps"), jsontext.ANY), "models")
    except (BackendErrorResponse, jsontext.BadJson):
        return None
    if not isinstance(loaded, list):
        return None
    told = [
        (value_at(model, "name") or value_at(model, "model"), value_at(model, "context_length"))
        for model in loaded
    ]
    return {name: size for name, size in told if isinstance(name, str) and isinstance(size, int) and size > 0}


def trial(chat: Json) -> bytes:
    """A Chat Completions body as a request for one token, which Ollama may not shorten."""
    body = {"model": chat["model"], "stream": False, "truncate": False, "options": {"num_predict": 1}}
    body["messages"] = [each for message in chat["messages"] for each in _messages(message)]
    if "tools" in chat:
        body["tools"] = chat["tools"]
    if chat.get("reasoning_effort") == "none":
        body["think"] = False
    return jsontext.encode(body)


def fits(send_trial: Callable[[], bytes]) -> bool | None:
    """None if Ollama does not say. It keeps the prompt cached, so the real request does not read it again."""
    try:
        send_trial()
    except BackendErrorResponse as refusal:
        return False if b"context length" in refusal.body or b"context size" in refusal.body else None
    return True


def _messages(message: Json) -> list[Json]:
    """As Ollama's /v1 reads a message: each part becomes one."""
    checkpoint()
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
    parts = content if isinstance(content, list) else [{"text": content or ""}]
    messages = [{"role": role, **_part(part)} for part in parts] or [{"role": role}]
    messages[-1]["thinking"] = message.get("reasoning") or ""
    if isinstance(calls, list):
        messages[-1]["tool_calls"] = [_call(call) for call in calls]
    return messages


def _part(part: Json) -> Json:
    if "image_url" in part:
        return {"images": [part["image_url"]["url"].partition(",")[2]]}
    return {"content": part.get("text", "")}


def _call(call: Any) -> Json:
    checkpoint()
    text = value_at(call, "function.arguments")
    arguments = jsontext.compact_object(text) if isinstance(text, str) else None
    return {"function": {"name": value_at(call, "function.name"), "arguments": Raw(arguments or "{}")}}
