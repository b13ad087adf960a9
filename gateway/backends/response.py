"""An HTTP response, parsed as its bytes arrive.

http.client would take a tenth of a small request's CPU for the head, and block for each chunk of the body.
"""

import httptools

_LARGEST_HEAD = 256 * 1024


class Response:
    def __init__(self) -> None:
        self.status = 0  # until the head is complete
        self.headers: dict[bytes, bytes] = {}
        self.complete = self.keeps_connection = False
        self._head_size = 0
        self._parts: list[bytes] = []
        self.on_body = self._parts.append
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_headers=True, lenient_optional_cr_before_lf=True)

    @property
    def ends_with_connection(self) -> bool:
        return b"content-length" not in self.headers and b"transfer-encoding" not in self.headers

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.keeps_connection = False
            if not self.complete:
                raise ConnectionError("The answer is not HTTP") from None
        if not self.status:
            self._head_size += len(data)
            if self._head_size > _LARGEST_HEAD:
                raise ConnectionError("The answer's head has no end")

    def take_body(self) -> bytes:
        body = b"".join(self._parts)
        self._parts.clear()
        return body

    def close(self) -> None:
        del self._parser  # it refers back to us

    # The parser calls the rest.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("There is more after the answer")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self.keeps_connection = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)  # not for a 100 Continue
