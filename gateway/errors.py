"""Every way in which a request, or the start, can fail."""

from collections.abc import Mapping


class SettingsError(Exception):
    """The gateway cannot start as it is configured."""


class GatewayError(Exception):
    """A failure whose message is fit for the client: no key, address or stack trace."""

    status = 500
    type = "api_error"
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


class PromptTooLong(InvalidRequest):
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


class ClientLeft(GatewayError):
    """Nobody is there to read this one; the status is nginx's, for logs and records."""

    status = 499

    def __init__(self) -> None:
        super().__init__("The client closed the connection.")


class BackendFailed(GatewayError):
    status = 502


class Unavailable(GatewayError):
    status = 503


class BackendSilent(GatewayError):
    status, type = 504, "timeout_error"


class BackendComplaint(Exception):
    """What a back end said instead of answering. It is diagnosed before any of it reaches a client."""

    def __init__(self, body: bytes, status: int | None = None, retry_after: str | None = None) -> None:
        self.body = body
        self.status = status  # None when it came inside a 200
        self.retry_after = retry_after
