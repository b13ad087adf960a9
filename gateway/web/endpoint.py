"""What every API route shares: its id, its method, its key, its body, and the shape of its errors."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import flask
from flask import Blueprint, Request, Response
from werkzeug.exceptions import ClientDisconnected, HTTPException, RequestEntityTooLarge

from gateway import jsontext
from gateway.accounts.callers import Caller
from gateway.errors import GatewayError, InvalidRequest, TooLarge, WrongMethod
from gateway.relay import telemetry
from gateway.relay.draft import LARGEST_BODY
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.translate.messages.events import error_body as messages_error
from gateway.web import headers

View = Callable[..., Response]
ErrorShape = Callable[[GatewayError, str], Any]
# The host's own authentication: the organisation of the current Flask request, or None to check our keys.
Authenticate = Callable[[], object]

_ANY_METHOD = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"]

log = logging.getLogger("gateway")
# Each attribute of the proxy itself costs a look-up of the context.
_current_request: Callable[[], Request] = flask.request._get_current_object  # type: ignore[attr-defined]


class Routes:
    """Adds routes that answer their own errors, so that a host app's handlers need not change."""

    def __init__(self, blueprint: Blueprint, services: Services, authenticate: Authenticate | None) -> None:
        self.blueprint, self.services, self._authenticate = blueprint, services, authenticate

    def add(
        self, method: str | None, *rules: str, public: bool = False, error_shape: ErrorShape = messages_error
    ) -> Callable[[View], None]:
        def register(view: View) -> None:
            @functools.wraps(view)
            def serve(**arguments: str) -> Response:
                current = _current_request()
                environ = current.environ
                session = environ.get("HTTP_X_CLAUDE_CODE_SESSION_ID")
                visit = Visit(current.path, environ.get("gunicorn.socket"), session)
                try:
                    _check_method(method, environ["REQUEST_METHOD"])
                    if not public:
                        visit.caller = self._caller(environ)
                    return view(visit, **arguments)
                except GatewayError as error:
                    return self._failure(visit, error, error_shape)
                except HTTPException:
                    raise  # the host's own, from its callback
                except Exception:
                    log.exception("Request %s failed", visit.id)
                    return self._failure(visit, GatewayError(), error_shape)

            for rule in rules:
                self.blueprint.add_url_rule(rule, view_func=serve, methods=_ANY_METHOD, strict_slashes=False)

        return register

    def json(self, visit: Visit, body: Any, more_headers: headers.Headers | None = None) -> Response:
        telemetry.report(self.services.accounts.counters, visit)
        return json_response(body, 200, headers.of_success(visit) + (more_headers or []))

    def read_body(self, visit: Visit) -> bytes:
        request = _current_request()
        if request.environ.get("HTTP_CONTENT_ENCODING", "identity").lower() != "identity":
            raise InvalidRequest("Send the body uncompressed: Content-Encoding is not supported.")
        length = request.content_length
        if length is None or request.max_content_length:  # otherwise a slower reader is not needed
            request.max_content_length = LARGEST_BODY + 1  # for this request alone
        restore_timeout = self.limit_patience(visit)
        try:
            if (length or 0) <= LARGEST_BODY:
                body = request.get_data(cache=False)
                visit.size = len(body)
                if visit.size <= LARGEST_BODY:
                    return body
        except (ClientDisconnected, OSError):
            raise InvalidRequest("The body did not arrive whole.") from None
        except RequestEntityTooLarge:
            pass
        finally:
            restore_timeout()
        raise TooLarge(f"The body is larger than {LARGEST_BODY // 2**20} MiB.")

    def limit_patience(self, visit: Visit) -> Callable[[], None]:
        """Drop a client that stops sending or reading. Returns what undoes this."""
        if (client := visit.client) is None:
            return lambda: None
        before = client.gettimeout()
        client.settimeout(self.services.settings.client_timeout)
        return functools.partial(client.settimeout, before)

    def _caller(self, environ: dict[str, Any]) -> Caller:
        callers = self.services.accounts.callers
        if (
            self._authenticate
            and (organisation := self._authenticate()) not in (None, "")
            and organisation is not False
        ):
            return callers.of_organisation(organisation)
        offered = bearer_token(environ), environ.get("HTTP_X_API_KEY", "").strip()
        return callers.with_key([key for key in offered if key])

    def _failure(self, visit: Visit, error: GatewayError, shape: ErrorShape) -> Response:
        telemetry.report(self.services.accounts.counters, visit, error)
        return json_response(shape(error, visit.id), error.status, headers.of_failure(visit, error))


def bearer_token(environ: dict[str, Any]) -> str:
    scheme, _, token = str(environ.get("HTTP_AUTHORIZATION", "")).strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def json_response(body: Any, status: int = 200, more_headers: headers.Headers | None = None) -> Response:
    """Not Flask's own JSON, which is the host's to configure, and sorts keys."""
    return Response(jsontext.encode(body), status, more_headers, content_type="application/json")


def _check_method(allowed: str | None, used: str) -> None:
    if allowed and used != allowed and (allowed, used) != ("GET", "HEAD"):
        raise WrongMethod(f"Use {allowed} here, not {used}.", headers={"Allow": allowed})
