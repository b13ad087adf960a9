"""Exact token counts, from back ends that can count a chat."""

from collections.abc import Mapping
from typing import Any

from gateway import jsontext
from gateway.backends.call import Unreachable, fetch
from gateway.backends.routing import Target
from gateway.errors import BackendComplaint, GatewayError

_TIMEOUT = 10  # seconds
_PROMPT_FIELDS = (
    *("model", "messages", "tools"),
    *("chat_template_kwargs", "continue_final_message", "add_generation_prompt"),
)


def count_payload(body: Mapping[str, Any]) -> bytes:
    return jsontext.encode({name: body[name] for name in _PROMPT_FIELDS if name in body})


def count_at_backend(target: Target, payload: bytes) -> int | None:
    """None if it cannot: older builds lack the endpoints."""
    site = target.endpoint.site

    def ask(path: str, payload: bytes) -> Any:
        try:
            return jsontext.decode(
                fetch(target.endpoint, site.url_from_root(path), payload, _TIMEOUT), jsontext.ANY
            )
        except (BackendComplaint, jsontext.BadJson):
            return None

    try:
        for path in site.backend.profile.count_paths:
            match ask(path, payload):
                case {"input_tokens": int(count)} | {"count": int(count)}:
                    return count
                # llama.cpp renders its template, in which an image would be only a marker.
                case {"prompt": str(prompt)} if b'"image_url":' not in payload:
                    match ask("/tokenize", jsontext.encode({"content": prompt, "add_special": True})):
                        case {"tokens": list(tokens)}:
                            return len(tokens)
    except Unreachable as error:
        site.unreachable(error.since)
    except GatewayError:
        pass
    return None
