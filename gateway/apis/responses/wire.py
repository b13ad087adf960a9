"""A back end's response, its items and its stream events."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from gateway import jsontext
from gateway.apis.refusals import error_body
from gateway.apis.token_counts import TokenDetails, first_count, usage_of
from gateway.conversation.usage import Usage
from gateway.errors import BackendErrorResponse

# An error inside a 200 has only its code to say whose fault it is.
_STATUSES = {"rate_limit_exceeded": 429, "insufficient_quota": 402, "context_length_exceeded": 400}
_REQUESTS_FAULT = ("invalid_", "image_", "unsupported_", "empty_image", "failed_to_download", "bio_policy")


class StreamEvent(Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item_id: str | None = None
    content_index: int = 0
    summary_index: int = 0
    item: Raw = Raw()
    response: Raw = Raw()
    error: Any = None


class OutputPart(Struct, gc=False):
    type: str = "output_text"
    text: str | None = None
    refusal: str | None = None


class OutputItem(Struct, gc=False):
    type: str = "message"
    id: str | None = None
    content: str | list[OutputPart] | None = None
    summary: str | list[OutputPart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    status: Any = None


class TokenCounts(Struct, gc=False):
    input_tokens: float | None = None
    output_tokens: float | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None

    def read(self) -> Usage:
        of_input = self.input_tokens_details or TokenDetails()
        of_output = self.output_tokens_details or TokenDetails()
        told = self.input_tokens, of_input.cached_tokens, of_input.cache_write_tokens
        return usage_of(*map(first_count, (*told, self.output_tokens, of_output.reasoning_tokens)))


class WholeResponse(Struct, gc=False):
    status: str | None = None
    output: list[Raw] | None = None
    usage: TokenCounts | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


EVENT = msgspec.json.Decoder(StreamEvent)
ITEM = msgspec.json.Decoder(OutputItem)
RESPONSE = msgspec.json.Decoder(WholeResponse)


def failure(error: Any) -> BackendErrorResponse:
    body = jsontext.encode({"error": error})
    code = str(error_body.read(body).details.get("code"))
    return BackendErrorResponse(body, _STATUSES.get(code, 400 if code.startswith(_REQUESTS_FAULT) else None))
