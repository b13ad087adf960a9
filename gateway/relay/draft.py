"""A request translated and masked for one back end."""

import functools
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from gateway import jsontext
from gateway.backends.routing import Target
from gateway.concurrency import compute
from gateway.documents import UnreadablePdf
from gateway.errors import InvalidRequest, TooLarge
from gateway.relay.line import Line, Step
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.translate.chat.layout import LAYOUT
from gateway.translate.estimate import count_prompt
from gateway.translate.terms import Filter, Request, Terms

T = TypeVar("T")

LARGEST_BODY = 32 * 2**20

# Work on more bytes than this could hold the event loop for over 100 ms, on the worst input.
_INLINE_BYTES = 512 * 1024
_INLINE_MASKED_BYTES = 16 * 1024
_HOLDS_THE_GIL_BYTES = 8 * 2**20
_MOST_PDFS = 200


def sized(size: int, work: Callable[[], T], inline_up_to: int = _INLINE_BYTES) -> T:
    if size > _HOLDS_THE_GIL_BYTES:
        time.sleep(0.003)  # the other streams catch up between one long call into C and the next
    try:
        return work() if size <= inline_up_to else compute(work)
    except RecursionError:
        raise InvalidRequest("The request is nested too deeply.") from None


class Draft:
    def __init__(
        self,
        services: Services,
        visit: Visit,
        request: Request,
        target: Target,
        max_tokens: int | None = None,
        refused: Collection[str] = (),
    ) -> None:
        self.target = target
        self.masked: Mapping[str, int] = {}
        self.unmask: Callable[[bool], Filter] | None = None
        self._services, self._visit, self._request = services, visit, request
        self.size = visit.size
        self._pdf_texts: dict[str, str | ValueError] = {}
        backend = target.endpoint.site.backend
        self._terms = Terms(backend, target.name, target.model.vision, max_tokens, refused, self._pdf_texts)
        self._prompt_tokens: int | None = None

    def translate(self, line: Line) -> Step[None]:
        self.plan = sized(self.size, functools.partial(self._request.plan, self._terms))
        if self.plan.unread_pdfs:
            yield from line.beside(self._read_pdfs)
            self.plan = sized(self.size, functools.partial(self._request.plan, self._terms))

    def prompt_tokens(self) -> int:
        if self._prompt_tokens is None:
            self._prompt_tokens = sized(self.size, lambda: count_prompt(self.plan.body))
        return self._prompt_tokens

    def payload(self, encode: Callable[[Mapping[str, Any]], bytes]) -> bytes:
        """The only way in which a body leaves: masked, if its back end is."""
        body = self.plan.body
        if self._terms.backend.mask:
            assert self._visit.caller
            masking = self._services.masker.begin(self._visit.caller.organisation)
            body = sized(self.size, functools.partial(masking.mask, body, LAYOUT), _INLINE_MASKED_BYTES)
            if counts := masking.counts:
                self.masked, self.unmask = counts, masking.restorer
        return sized(self.size, functools.partial(encode, body))

    def check_encoding(self) -> None:
        """Bulky text goes out unread. If a back end fails on it, this finds out whose fault that is."""
        try:
            sized(self.size, lambda: jsontext.encode(self.plan.body).decode())
        except UnicodeDecodeError:
            raise InvalidRequest("The body is not valid UTF-8.") from None

    def _read_pdfs(self) -> None:
        assert self._visit.caller
        files = dict.fromkeys(self.plan.unread_pdfs)
        if len(files) > _MOST_PDFS:
            raise InvalidRequest(f"A request may hold {_MOST_PDFS} PDFs; this one has {len(files)}.")
        for data in files:
            try:
                self._pdf_texts[data] = self._services.pdf_texts.read(data, self._visit.caller.organisation)
            except UnreadablePdf as reason:
                self._pdf_texts[data] = reason
        texts = (self._pdf_texts[data] for data in self.plan.unread_pdfs)
        self.size += sum(len(text) for text in texts if isinstance(text, str))
        if self.size > 2 * LARGEST_BODY:
            raise TooLarge("The text of the request's PDFs is too large.")
