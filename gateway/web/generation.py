"""The routes that take a conversation: both dialects, and the token count."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import Any

from flask import Response
from werkzeug.datastructures import Headers

from gateway.relay.counting import count_tokens
from gateway.relay.draft import sized
from gateway.relay.exchange import Exchange
from gateway.relay.visit import Visit
from gateway.translate.chat.request import error_body as chat_error
from gateway.translate.terms import Request
from gateway.web import headers
from gateway.web.endpoint import Routes
from gateway.web.schemas import load_chat, load_messages

_UNBUFFERED = [("Cache-Control", "no-cache, no-transform"), ("X-Accel-Buffering", "no")]


class _Body:
    """A reply that has begun. The server iterates it directly, and closes it however the request ends."""

    def __init__(
        self, first: bytes, rest: Generator[bytes, None, None], on_close: Callable[[], None]
    ) -> None:
        self._parts = itertools.chain([first], rest)
        self._rest, self._on_close = rest, on_close

    def __iter__(self) -> Iterator[bytes]:
        return self._parts

    def close(self) -> None:
        self._rest.close()
        self._on_close()


class _Reply(Response):
    def get_wsgi_headers(self, environ: Any) -> Headers:
        """Werkzeug would copy and check each again, to mend a Location or length that these never have."""
        return self.headers


def add_routes(routes: Routes) -> None:
    def parse(visit: Visit, load: Callable[[bytes], Request]) -> Request:
        body = routes.read_body(visit)
        return sized(len(body), functools.partial(load, body))

    def generate(visit: Visit, request: Request) -> Response:
        exchange = Exchange(routes.services, visit, request)
        parts = exchange.run()
        first = next(parts)  # until there is something to send, a failure is still a real status
        more = [("Content-Length", str(len(first)))] if exchange.finished else []
        if request.stream or not exchange.finished:
            more += _UNBUFFERED
        return _Reply(
            _Body(first, parts, routes.limit_patience(visit)),
            headers=headers.of_success(visit) + more,
            content_type="text/event-stream; charset=utf-8" if request.stream else "application/json",
            direct_passthrough=True,
        )

    @routes.add("POST", "/v1/messages")
    def messages(visit: Visit) -> Response:
        return generate(visit, parse(visit, load_messages))

    @routes.add("POST", "/v1/chat/completions", error_shape=chat_error)
    def chat_completions(visit: Visit) -> Response:
        return generate(visit, parse(visit, load_chat))

    @routes.add("POST", "/v1/messages/count_tokens")
    def token_count(visit: Visit) -> Response:
        count, source = count_tokens(routes.services, visit, parse(visit, load_messages))
        return routes.json(visit, {"input_tokens": count}, [("X-Inference-Tokens-Source", source)])
