"""Every way in which a request, or the start, can fail."""

import logging
import traceback
from collections.abc import Mapping


class SettingsError(Exception):
    """The gateway cannot start as it is configured."""


class GatewayError(Exception):
    """A failure whose message is fit for the client: no key, address or stack trace."""

    status = 500
    type = "api_error"
    code: str | None = None  # for the APIs whose errors have one
    retry = True
    organisation: str | None = None  # set where a caller who is known is turned away

    def __init__(
        self,
        message: str = "The gateway failed. Its log has the cause, under this request's id.",
        *,
        retry: bool | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.headers = dict(headers or {})
        if retry is not None:
            self.retry = retry


class InvalidRequest(GatewayError):
    status, type, retry = 400, "invalid_request_error", False


class InvalidFields(InvalidRequest):
    """`fields` has each field's name and what is wrong with it."""

    def __init__(self, fields: Mapping[str, list[str]]) -> None:
        super().__init__(" ".join(f"{name}: {' '.join(messages)}" for name, messages in fields.items()))
        self.fields = fields


class PromptTooLong(InvalidRequest):
    code = "context_length_exceeded"

    def __init__(self, tokens: int, window: int, *, estimated: bool = False) -> None:
        # Claude Code compacts its history on exactly this wording.
        remark = " (estimated by the gateway)" if estimated else ""
        super().__init__(f"prompt is too long: {tokens} tokens > {window} maximum{remark}")


class Unauthenticated(GatewayError):
    status, type, retry = 401, "authentication_error", False


class OutOfFunds(GatewayError):
    status, type, retry = 402, "billing_error", False


class Forbidden(GatewayError):
    status, type, retry = 403, "permission_error", False


class NotFound(GatewayError):
    status, type, retry = 404, "not_found_error", False


class WrongMethod(InvalidRequest):
    status = 405


class Conflict(InvalidRequest):
    status = 409


class TooLarge(GatewayError):
    status, type, retry = 413, "request_too_large", False


class RateLimited(GatewayError):
    status, type = 429, "rate_limit_error"


class BackendRateLimited(RateLimited):
    """The back end's own 429, which another back end may not give."""


class BackendBusy(RateLimited):
    def __init__(self) -> None:
        super().__init__("The back end is serving as many requests as it may.", headers={"retry-after": "2"})


class ClientLeft(GatewayError):
    """No client reads this error. The status is the one that nginx logs in this case."""

    status = 499

    def __init__(self) -> None:
        super().__init__("The client closed the connection.")


class BackendFailed(GatewayError):
    status = 502


class Overloaded(BackendFailed):
    status, type = 529, "overloaded_error"


class Unreachable(BackendFailed):
    def __init__(self, cause: str, since: float) -> None:
        super().__init__("The back end is unreachable.")
        self.cause = cause  # for the operator only
        self.since = since


class Unavailable(GatewayError):
    status = 503


class BackendSilent(GatewayError):
    status, type = 504, "timeout_error"


# After one of these, another back end may still answer.
BACKEND_FAILURES = BackendFailed, BackendSilent, BackendRateLimited, BackendBusy


class BackendErrorResponse(Exception):
    """What a back end said instead of answering. It is diagnosed before any of it reaches a client."""

    def __init__(self, body: bytes, status: int | None = None, retry_after: str | None = None) -> None:
        self.body = body
        self.status = status  # None when it came inside a 200
        self.retry_after = retry_after


def as_gateway_error(error: Exception, request_id: str) -> GatewayError:
    """What the client is told of a request's failure. One that nobody foresaw is logged."""
    if isinstance(error, RecursionError):
        told: GatewayError = InvalidRequest("The request is nested too deeply.")
    elif isinstance(error, GatewayError):
        told = error
    else:
        logging.getLogger("gateway").error("Request %s failed", request_id, exc_info=error)
        told = GatewayError()
    clear_frames(error)
    return told


def clear_frames(error: BaseException) -> None:
    """Cut a handled error off from its traceback and its causes, and drop their frames' variables.

    An error and its frames often refer to each other, so a request's body would wait for the collector.
    """
    pending = [error]
    while pending:
        current = pending.pop()
        traceback.clear_frames(current.__traceback__)
        pending += filter(None, (current.__cause__, current.__context__))
        current.__traceback__ = current.__cause__ = current.__context__ = None
