"""An error as both of OpenAI's APIs write it."""

from gateway.errors import GatewayError
from gateway.jsontext import Json

_CODES = {401: "invalid_api_key", 402: "insufficient_quota", 429: "rate_limit_exceeded"}


def code_of(error: GatewayError) -> str | None:
    return error.code or _CODES.get(error.status)


def error_body(error: GatewayError, generation_id: str) -> Json:
    details = {"message": error.message, "type": error.type, "param": None, "code": code_of(error)}
    return {"error": details, "request_id": generation_id}
