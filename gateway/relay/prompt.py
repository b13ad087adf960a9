"""A request, encoded and masked for one back end."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.apis import APIS, adjustments
from gateway.apis.base import BackendRequest, EncodeOptions, Outbound
from gateway.cached_list import CachedList, resume
from gateway.config import Model, Settings
from gateway.conversation.estimate import PromptPiece, count_prompt, count_resuming, sample_prompt
from gateway.conversation.request import Request
from gateway.documents import PdfTexts, UnreadablePdf
from gateway.errors import InvalidRequest, SettingsError, TooLarge
from gateway.jsontext import LARGEST_BODY, Json
from gateway.privacy import Masker, Masking
from gateway.relay.intake import Resources
from gateway.relay.memory import COPIES
from gateway.relay.reply import Step
from gateway.relay.rules import structured, tool_choice
from gateway.routing.router import Target

_MOST_PDFS = 200
_BYTES_PER_MASKED_VALUE = 500

Describe = Callable[[Model, Sequence[str]], Step[dict[str, str | None]]]
RunBeside = Callable[[Callable[[], str]], Step[str]]


class Prompt:
    def __init__(
        self,
        request: Request,
        target: Target,
        api: Outbound,
        sent: BackendRequest,
        masking: Masking | None,
        resources: Resources,
    ) -> None:
        self.request = request  # as it was encoded, which may differ from the client's
        self.target, self.api, self.sent, self.masking = target, api, sent, masking
        self._resources = resources
        self._tokens: int | None = None
        self._rough_tokens: int | None = None
        self._most_searches = 0

    @property
    def masked(self) -> Mapping[str, int]:
        return self.masking.counts if self.masking else {}

    def pieces(self) -> Iterator[PromptPiece]:
        return iter(self.api.prompt_pieces(self.sent.body))

    def tokens(self) -> int:
        """The estimate of the whole prompt."""
        if self._tokens is None:
            with self._resources.computing():
                self._tokens = count_prompt(self.pieces())
        return self._tokens

    def rough_tokens(self) -> int:
        """A quick estimate, which is `tokens` on average."""
        if self._rough_tokens is None:
            sent, api = self.sent, self.api
            turns, preamble = api.LAYOUT.conversation, api.LAYOUT.preamble
            with self._resources.computing(even_if_left=True):
                self._rough_tokens = (
                    self._tokens
                    or count_resuming(sent.body, api.prompt_pieces, turns, preamble)
                    # An image's short URL can be many tokens, so no turn may be skipped if there is one.
                    or sample_prompt(sent.body, api.prompt_pieces, None if sent.images else turns)
                )
        return self._rough_tokens

    def set_max_tokens(self, max_tokens: int) -> None:
        self.sent.options.max_tokens, left_out = max_tokens, self.request.left_out
        with self._resources.computing():
            self.sent = self.api.encode(self.request, self.sent.options)
        self.sent.left_out |= left_out
        if self._most_searches:
            self.bound_searches()

    def bound_searches(self) -> int:
        with self._resources.computing():
            self._most_searches = self.api.bound_searches(self.sent)
        return self._most_searches

    def mask(self, body: Json) -> Json:
        """Every body passes here before it leaves."""
        if not self.masking:
            return body
        with self._resources.computing():
            return self.masking.mask(body, self.api.LAYOUT)

    def payload(self) -> bytes:
        body, turns = self.mask(self.sent.body), self.api.LAYOUT.conversation
        with self._resources.computing():
            return jsontext.encode(body | {turns: _partly_encoded(body[turns])})

    def check_encoding(self) -> None:
        """Bulky text goes out unread. If a back end fails on it, this finds out whose fault that is."""
        with self._resources.computing():
            payload = jsontext.encode(self.sent.body)
            if not jsontext.is_utf8(payload):
                raise InvalidRequest("The body is not valid UTF-8.")

    def release(self, *, exactly: bool, is_counted: bool = False) -> None:
        """Free all but what reading the answer needs. The estimate is made first, in case it is needed."""
        if not is_counted or self.target.backend.profile.truncates_silently:
            self._tokens = self.tokens() if exactly else self.rough_tokens()
        request = self.request
        kept = len(request.output_schema or "") + 4 * len(self.sent.echoed_prefill)
        kept += sum(
            len(tool.input_schema) + len(tool.description) + len(tool.input_examples) + 200
            for tool in request.tools
        )
        kept += 4 * sum(map(len, request.stop_sequences)) + _BYTES_PER_MASKED_VALUE * sum(
            self.masked.values()
        )
        self.discard()
        request.release()
        self._resources.hold_only(kept)

    def discard(self) -> None:
        self.sent.body, self.sent.options.pdf_texts, self.sent.options.image_texts = {}, {}, None


def _partly_encoded(items: Any) -> Any:
    """The conversation, with one `Raw` in place of all the settled items."""
    if not isinstance(items, CachedList):
        return items

    def advance(text: bytes, start: int, end: int) -> bytes:
        return b",".join(filter(None, (text, jsontext.encode(items[start:end])[1:-1])))

    text, at = resume(items, "json", b"", advance)
    return [Raw(text), *items[at:]] if text else items


class PromptBuilder:
    def __init__(self, settings: Settings, secret: Callable[[], bytes]) -> None:
        new_masker = functools.partial(Masker, off=settings.masking_off, patterns=settings.masking_patterns)
        try:
            new_masker(b"")  # refuses a bad pattern now; the real secret may have to wait for the database
        except ValueError as error:
            raise SettingsError(f"masking: {error}") from None
        self._masker = functools.cache(lambda: new_masker(secret()))
        self._pdf_texts = PdfTexts()

    def build(
        self,
        request: Request,
        target: Target,
        resources: Resources,
        run_beside: RunBeside,
        *,
        max_tokens: int | None = None,
        unsupported: Collection[str] = (),
        always_mask: bool = False,
        describe: Describe | None = None,  # for a model that cannot see, and names one that can
    ) -> Step[Prompt]:
        backend = target.backend
        api_name = backend.api_for(request.api, unsupported)
        api = APIS[api_name].outbound
        options = EncodeOptions(backend, target.name, target.model.vision, max_tokens, unsupported)
        options.organisation = resources.organisation
        options.max_output = target.model.max_output
        masking = self._masker().begin(resources.organisation) if backend.mask or always_mask else None
        if masking:
            options.is_maskable = masking.would_change
        if describe and target.model.vision_model:
            options.image_texts = {}
        with resources.computing():
            if request.output_schema:
                structured.check_schema(request.output_schema)
            must_rewrite = tool_choice.needs_rewrite(request, backend.profile, unsupported)
            # A server that imitates an API may lack its newer blocks, which translation turns into text.
            if request.original and (must_rewrite or request.api != api_name or "own_blocks" in unsupported):
                request = APIS[request.api].inbound.translate(request)
            if must_rewrite:
                request = tool_choice.rewrite(request)
            sent = api.encode(request, options)
            if sent.images and (most := adjustments.bound(unsupported, "images>")) and sent.images > most:
                options.images_too_many = sent.images - most
                sent = api.encode(request, options)
        if sent.unread_pdfs:
            options.pdf_texts = yield from self._read_pdfs(sent.unread_pdfs, resources, run_beside)
        if describe and sent.unseen_images:
            options.image_texts = yield from describe(target.model, sent.unseen_images)
        if sent.unread_pdfs or sent.unseen_images:
            with resources.computing():
                sent = api.encode(request, options)
        sent.left_out |= request.left_out
        return Prompt(request, target, api, sent, masking, resources)

    def _read_pdfs(
        self, files: list[str], resources: Resources, run_beside: RunBeside
    ) -> Step[dict[str, str | ValueError]]:
        if (count := len(set(files))) > _MOST_PDFS:
            raise InvalidRequest(f"A request may hold {_MOST_PDFS} PDFs; this one has {count}.")
        texts: dict[str, str | ValueError] = {}
        size = 0
        for data in files:
            if data not in texts:
                read = functools.partial(self._pdf_texts.read, data, resources.organisation)
                try:
                    texts[data] = yield from run_beside(read)
                except UnreadablePdf as reason:
                    texts[data] = ValueError(str(reason))
            if isinstance(text := texts[data], str):
                size += len(text) * (1 if text.isascii() else 2)
            if size > LARGEST_BODY // 2:
                raise TooLarge("The text of the request's PDFs is too large.")
            resources.hold("PDFs", size * COPIES)
        return texts
