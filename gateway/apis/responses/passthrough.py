"""What of a Responses client's own request goes on to a Responses back end.

All but what chooses another model, names state at the provider, or costs more than its tokens.
"""

import hashlib
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import attachments
from gateway.apis.attachments import names_media
from gateway.apis.base import BackendRequest
from gateway.apis.history import write_items
from gateway.apis.prefix_cache import as_written
from gateway.apis.responses import reasoning
from gateway.apis.responses.body import Body, Item, decode_field
from gateway.apis.responses.history import LONGEST_CALL_ID, PHASE
from gateway.apis.responses.parts import allowed_parts
from gateway.apis.responses.translation import reasoning_text
from gateway.apis.tools import backend_id
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import is_string, text_of
from gateway.conversation.request import Request
from gateway.jsontext import Json

_SET_BY_THE_GATEWAY = frozenset(
    {"model", "input", "stream", "store", "max_output_tokens", "user", "safety_identifier"}
)
_WITHHELD = frozenset(
    # Another model or provider, by OpenAI's names and those of other servers.
    {"moderation", "image", "models", "provider", "route", "preset", "fallbacks", "lora", "lora_path"}
    # Another price or priority, or a way around the cap.
    | {"service_tier", "access_programs", "plugins", "priority", "n", "best_of", "n_cmpl"}
    | {"max_tokens", "max_completion_tokens", "n_predict", "min_tokens", "ignore_eos"}
    # What the provider keeps, or shares between requests.
    | {
        "background_options",
        "storage_routing",
        "prompt_cache_retention",
        "previous_input_messages",
        "messages",
    }
    | {"request_id", "session_id", "id_slot", "cache_salt", "kv_transfer_params", "chat_template"}
    # A proxy's settings, and Codex's session.
    | {"api_base", "base_url", "api_key", "extra_body", "extra_headers", "client_metadata"}
)
_NAMES_STATE = frozenset(
    {"file_id", "file_ids", "video_id", "vector_store_ids", "container", "container_id", "connector_id"}
    | {"tunnel_id", "skill_id", "response_id", "comparison_response_id", "previous_response_id", "model"}
)
_FREE_FORM = (
    "parameters",
    "output_schema",
    "schema",
    "input_schema",
    "arguments",
    "metadata",
    "env",
    "headers",
)
_BILLED_APART = ("file_search", "code_interpreter", "image_generation")
_CALLS_AND_OUTPUTS = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
_PLAIN_FIELDS = frozenset(
    {
        "type",
        "role",
        "content",
        "status",
        "phase",
        "call_id",
        "name",
        "namespace",
        "arguments",
        "input",
        "output",
    }
)


def has_other_tools(body: Body) -> bool:
    """Whether the request has more than messages, reasoning and plain functions."""
    tools = decode_field("tools", body.fields["tools"], jsontext.ANY) if "tools" in body.fields else []
    plain = ("message", "reasoning", "function_call", "function_call_output")
    return any(tool["type"] != "function" for tool in tools) or any(
        item.type not in plain for item in body.items
    )


def fill(sent: BackendRequest, request: Request, body: Body) -> None:
    for name in [name for name in body.fields if name not in _SET_BY_THE_GATEWAY]:
        checkpoint()
        value = decode_field(name, body.fields[name], jsontext.ANY)
        if name == "tools":
            sent.body[name] = _tools(sent, value)
        elif name in _WITHHELD or names_media(name) or _names_state({name: value}):
            sent.left_out.add(name[:64])
        else:
            sent.body[name] = value
    if body.checked.get("store"):
        sent.left_out.add("store")
    if key := body.checked.get("prompt_cache_key"):
        sent.body["prompt_cache_key"] = hashlib.sha256(
            jsontext.encode([sent.options.organisation, key])
        ).hexdigest()
    sent.tools = {tool.name: tool for tool in request.tools if tool.name in body.callees}
    given = body.fields["input"]
    sent.body["input"] = (
        text_of(given) if is_string(given) else _input(sent, body.items, as_written(body.items, given))
    )


def _input(sent: BackendRequest, parsed: list[Item], written: list[Raw]) -> list[Json]:
    def write(items: list[Json], start: int, end: int) -> None:
        for at in range(start, end):
            if item := _item(sent, parsed[at], decode_field(f"input.{at}", written[at], jsontext.ANY)):
                items.append(item)

    return write_items(sent, parsed, write)


def _tools(sent: BackendRequest, tools: list[Json]) -> list[Json]:
    kept = []
    for tool in tools:
        checkpoint()
        kind = str(tool.get("type"))
        # An operator's own server would call an MCP server, or run a shell, from inside their network.
        runs_inside = kind == "mcp" and not sent.options.backend.profile.hosted
        is_hosted_shell = kind == "shell" and not _is_local(tool.get("environment"))
        if kind in _BILLED_APART or runs_inside or is_hosted_shell or _names_state(tool):
            sent.left_out.add(f"tool:{kind[:64]}")
        elif kind == "namespace" and isinstance(tool.get("tools"), list):
            kept.append(tool | {"tools": _tools(sent, tool["tools"])})
        else:
            kept.append(tool)
    return kept


def _is_local(environment: Any) -> bool:
    return environment is None or (isinstance(environment, dict) and environment.get("type") == "local")


def _item(sent: BackendRequest, item: Item, given: Json) -> Json | None:
    checkpoint()
    options = sent.options
    if item.type == "reasoning":
        if signed := reasoning.signature_of(item.id, item.encrypted_content):
            built = reasoning.item_for(sent, signed, reasoning_text(item.content or item.summary))
            if built and "encrypted_content" in built:  # its other fields stay as the client has them
                return _checked(sent, given) | {
                    name: built[name] for name in built.keys() & {"id", "encrypted_content"}
                }
            return built
        return reasoning.plain_item(options, reasoning_text(item.content))
    if item.type == "message" or item.type in _CALLS_AND_OUTPUTS:
        given.pop("id", None)  # it may be another back end's, or refer to reasoning that cannot be sent
        if PHASE in options.unsupported:
            given.pop("phase", None)
    elif _is_foreign_search(sent, item) or _names_state(given):
        return _note(sent, item)
    if item.call_id and len(item.call_id) > LONGEST_CALL_ID:
        given["call_id"] = backend_id(item.call_id, options.backend.profile, LONGEST_CALL_ID)
    return _checked(sent, given)


def _is_foreign_search(sent: BackendRequest, item: Item) -> bool:
    if item.type != "web_search_call":
        return False
    is_ours = (item.id or "").startswith("ws_gw")
    return is_ours or not sent.options.backend.profile.hosted or reasoning.REFUSED in sent.options.unsupported


def _note(sent: BackendRequest, item: Item) -> Json:
    return {"type": "message", "role": "user", "content": attachments.unknown_block(sent, str(item.type))}


def _checked(sent: BackendRequest, item: Json) -> Json:
    """The item with all its media checked, and without what names media elsewhere."""
    for name in item.keys() - _PLAIN_FIELDS:
        if names_media(name) or _names_state({name: item[name]}):
            sent.left_out.add(name[:64])
            del item[name]
    if isinstance(item.get("content"), list):
        text_type = "output_text" if item.get("role") == "assistant" else "input_text"
        item["content"] = allowed_parts(sent, item["content"], text_type)
    if isinstance(tools := item.get("tools"), list) and item.get("type") != "mcp_list_tools":
        item["tools"] = _tools(sent, [tool for tool in tools if isinstance(tool, dict)])
    match item.get("output"):
        case list() | dict() as output if item.get("type") in _CALLS_AND_OUTPUTS:
            item["output"] = allowed_parts(sent, output)
        case {"image_url": str(url)}:
            screenshot = item["output"]
            if isinstance(piece := attachments.image(sent, url), attachments.Image):
                item["output"] = {
                    name: screenshot[name] for name in screenshot.keys() & {"type", "image_url", "detail"}
                }
            else:
                return {"type": "message", "role": "user", "content": piece if isinstance(piece, str) else ""}
    return item


def _names_state(value: Any) -> bool:
    """Also checks each media URL on the way, since we do not know what the back end does with it."""
    if isinstance(value, list):
        return any(map(_names_state, value))
    if not isinstance(value, dict):
        return False
    checkpoint()
    for name, inner in value.items():
        if name in _NAMES_STATE and inner:
            return True
        if name.endswith("_url") and isinstance(
            url := inner.get("url") if isinstance(inner, dict) else inner, str
        ):
            attachments.check_url(url)
        if name not in _FREE_FORM and _names_state(inner):
            return True
    return False
