"""The OpenAPI schemas of the Chat Completions API."""

from gateway.apis.chat.inbound import ChatSchema
from gateway.apis.openapi import OPENAI_ERROR, TEXT, WHOLE, list_of, object_of, of_request, one_of, or_null

SCHEMAS = {
    "request": of_request(
        ChatSchema, {"messages": list_of(object_of(role=TEXT)), "stop": {"type": ["string", "array", "null"]}}
    ),
    "reply": object_of(
        id=TEXT,
        object=one_of("chat.completion"),
        created=WHOLE,
        model=TEXT,
        choices=list_of(object_of({"finish_reason": or_null(TEXT)}, index=WHOLE, message={"type": "object"})),
        usage=object_of(
            {"completion_tokens_details": object_of(reasoning_tokens=WHOLE)},
            prompt_tokens=WHOLE,
            completion_tokens=WHOLE,
            total_tokens=WHOLE,
            prompt_tokens_details=object_of(cached_tokens=WHOLE),
        ),
    ),
    "error": OPENAI_ERROR,
}
