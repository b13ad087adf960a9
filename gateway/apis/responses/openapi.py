"""The OpenAPI schemas of the Responses API."""

from gateway.apis.openapi import (
    ANY_OBJECT,
    FLAG,
    OPENAI_ERROR,
    TEXT,
    WHOLE,
    list_of,
    object_of,
    of_request,
    one_of,
    or_null,
)
from gateway.apis.responses.inbound import ResponsesSchema

_TEXT_OR_OBJECT = {"type": ["string", "object", "null"]}
_REQUEST = of_request(
    ResponsesSchema,
    {"input": {"type": ["string", "array"], "items": ANY_OBJECT}, "tool_choice": _TEXT_OR_OBJECT},
)
_REQUEST["properties"]["tools"] = or_null(list_of(object_of(type=TEXT)))

SCHEMAS = {
    "request": _REQUEST,
    "reply": object_of(
        id=TEXT,
        object=one_of("response"),
        created_at=WHOLE,
        model=TEXT,
        status=one_of("completed", "incomplete"),
        incomplete_details=or_null(object_of(reason=TEXT)),
        output=list_of(object_of(type=TEXT, id=TEXT)),
        tools=list_of(ANY_OBJECT),
        tool_choice=_TEXT_OR_OBJECT,
        parallel_tool_calls=FLAG,
        usage=object_of(
            input_tokens=WHOLE,
            output_tokens=WHOLE,
            total_tokens=WHOLE,
            input_tokens_details=object_of(cached_tokens=WHOLE, cache_write_tokens=WHOLE),
            output_tokens_details=object_of(reasoning_tokens=WHOLE),
        ),
    ),
    "error": OPENAI_ERROR,
}
