"""The OpenAPI schemas of the Messages API."""

from typing import Any

from msgspec import inspect

from gateway.apis.messages.inbound import MessagesBody, MessagesSchema
from gateway.apis.openapi import TEXT, WHOLE, list_of, object_of, of_request, of_type, one_of, or_null
from gateway.jsontext import Json

_structs: Json = {}
_body: Any = inspect.type_info(MessagesBody)
_prechecked = {
    field.name: described for field in _body.fields if (described := of_type(field.type, _structs))
}
_prechecked["messages"] = _prechecked["messages"]["anyOf"][0]  # it is required, and so cannot be null

SCHEMAS = _structs | {
    "request": of_request(MessagesSchema, _prechecked),
    "reply": object_of(
        id=TEXT,
        type=one_of("message"),
        role=one_of("assistant"),
        model=TEXT,
        content=list_of(
            {
                "oneOf": [
                    object_of(type=one_of("thinking"), thinking=TEXT, signature=TEXT),
                    object_of(type=one_of("text"), text=TEXT),
                    object_of(type=one_of("tool_use"), id=TEXT, name=TEXT, input={"type": "object"}),
                ]
            }
        ),
        stop_reason=one_of("end_turn", "max_tokens", "stop_sequence", "tool_use", "refusal"),
        stop_sequence=or_null(TEXT),
        usage=object_of(
            input_tokens=WHOLE,
            cache_creation_input_tokens=WHOLE,
            cache_read_input_tokens=WHOLE,
            output_tokens=WHOLE,
        ),
    ),
    "error": object_of(
        type=one_of("error"),
        error=object_of(type=TEXT, message=TEXT),
        request_id=TEXT,
    ),
}
