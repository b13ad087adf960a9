"""The views that take a conversation: one for each client API, and the token count."""

import itertools
from collections.abc import Generator, Iterator
from typing import Any

from flask import Response
from werkzeug.datastructures import Headers

from gateway.apis.base import Inbound
from gateway.errors import GatewayError, clear_frames
from gateway.relay.reply import FINISHED
from gateway.web import headers
from gateway.web.upload import FlaskUpload, Patience
from gateway.web.views import DEFAULT_API, Client, View, error_response, success, with_key

_UNBUFFERED = [("Cache-Control", "no-cache, no-transform"), ("X-Accel-Buffering", "no")]


class _StartedBody:
    """The server iterates it directly, and closes it however the request ends."""

    def __init__(self, first: bytes, rest: Generator[bytes, None, None], patience: Patience) -> None:
        self._parts = itertools.chain([first], rest)
        self._rest, self._patience = rest, patience

    def __iter__(self) -> Iterator[bytes]:
        return self._parts

    def close(self) -> None:
        with self._patience:
            self._rest.close()


class _PlainResponse(Response):
    default_mimetype = None

    def get_wsgi_headers(self, environ: Any) -> Headers:
        """Werkzeug would copy and check each header, to correct a Location or a length that needs none."""
        return self.headers


def generation_view(api: Inbound) -> View:
    def generate(client: Client) -> Response:
        info, caller, request, state = client
        timeout = state.settings.client_timeout
        generation = state.relay.begin(info, caller, api, FlaskUpload(request, timeout))
        parts, reply = generation.run(), generation.reply
        try:
            first = next(parts)  # until there is something to send, a failure is still a real status
        except GatewayError as error:  # the generation has logged it
            clear_frames(error)
            return error_response(api, info, error)
        more = [("Content-Length", str(len(first)))] if reply.state is FINISHED else []
        if reply.is_stream or reply.state is not FINISHED:
            more += _UNBUFFERED
        kind = "text/event-stream; charset=utf-8" if reply.is_stream else "application/json"
        return _PlainResponse(
            _StartedBody(first, parts, Patience(info.client, timeout)),
            headers=[("Content-Type", kind), *headers.of_success(info, generation.summary()), *more],
            direct_passthrough=True,
        )

    return with_key(generate, api)


@with_key
def count_tokens(client: Client) -> Response:
    info, caller, request, state = client
    count = state.token_counter.count(
        info, caller, DEFAULT_API, FlaskUpload(request, state.settings.client_timeout)
    )
    response = success(client, {"input_tokens": count.tokens}, count.summary)
    response.headers["X-Inference-Tokens-Source"] = count.source
    return response
