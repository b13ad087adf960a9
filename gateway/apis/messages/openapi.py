"""The OpenAPI schemas of the Messages API."""

from typing import Any

from msgspec import inspect

from gateway.apis.messages.inbound import MessagesBody, MessagesSchema
from gateway.apis.openapi import (
    ANY_OBJECT,
    TEXT,
    WHOLE,
    list_of,
    object_of,
    of_request,
    of_type,
    one_of,
    or_null,
)
from gateway.jsontext import Json

_structs: Json = {}
_body: Any = inspect.type_info(MessagesBody)
_prechecked = {
    field.name: described for field in _body.fields if (described := of_type(field.type, _structs))
}
_prechecked["messages"] = _prechecked["messages"]["anyOf"][0]  # it is required, and so cannot be null

_OTHER_BLOCK = object_of(type=TEXT | {"not": one_of("thinking", "text", "tool_use")}) | {
    "description": "A web search or its results, or any other block of a Messages back end."
}
_STOP_REASON = TEXT | {
    "description": "A Messages back end may give further reasons.",
    "examples": ["end_turn", "max_tokens", "stop_sequence", "tool_use", "refusal", "pause_turn"],
}

SCHEMAS = _structs | {
    "request": of_request(MessagesSchema, _prechecked),
    "reply": object_of(
        id=TEXT,
        type=one_of("message"),
        role=one_of("assistant"),
        model=TEXT,
        content=list_of(
            {
                "anyOf": [
                    object_of(type=one_of("thinking"), thinking=TEXT, signature=TEXT),
                    object_of(type=one_of("text"), text=TEXT),
                    object_of(type=one_of("tool_use"), id=TEXT, name=TEXT, input={"type": "object"}),
                    _OTHER_BLOCK,
                ]
            }
        ),
        stop_reason=_STOP_REASON,
        stop_sequence=or_null(TEXT),
        usage=object_of(
            {"server_tool_use": object_of(web_search_requests=WHOLE), "cache_creation": ANY_OBJECT},
            input_tokens=WHOLE,
            cache_creation_input_tokens=WHOLE,
            cache_read_input_tokens=WHOLE,
            output_tokens=WHOLE,
        ),
    ),
    "error": object_of(type=one_of("error"), error=object_of(type=TEXT, message=TEXT), request_id=TEXT),
}
