"""Content blocks as text and media, for the back-end APIs that have no such blocks."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Raw

from gateway import jsontext
from gateway.apis import attachments
from gateway.apis.adjustments import value_at
from gateway.apis.attachments import Image, Pdf, note
from gateway.apis.base import BackendRequest
from gateway.apis.tools import backend_name
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Block, Source, has_text, present
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

GAP = "\n\n"  # between neighbouring blocks
CONTINUE = "Continue your last message from exactly where it stops. Write only the continuation."

# Claude Code changes this line from request to request, which would defeat a prefix cache.
_BILLING_HEADER = "x-anthropic-billing-header:"
_BILLING_LINE = re.compile(rf"^{_BILLING_HEADER}.*\n?", re.MULTILINE)

Piece = str | Raw | Image | Pdf  # a Raw is text that has not been decoded


class Content:
    def __init__(self, sent: BackendRequest) -> None:
        self._sent = sent

    def system_texts(self, content: str | Sequence[Block] | None) -> list[str]:
        if content and not isinstance(content, str):
            self._sent.left_out.update(block.type[:64] for block in content if block.type != "text")
            texts = [block.text or "" for block in content if block.type == "text"]
        else:
            texts = [str(content or "")]
        return [_BILLING_LINE.sub("", text) if _BILLING_HEADER in text else text for text in texts]

    def of_result(self, result: Block) -> list[Piece]:
        state = "[The tool is still running]" if result.status == "running" else ""
        return ["[The tool reported an error]" if result.is_error else state, *self.pieces(result.content)]

    def pieces(self, content: object) -> Iterator[Piece]:
        if isinstance(content, str):
            yield content
        elif isinstance(content, Raw):
            yield content if has_text(content) else ""
        elif isinstance(content, list):
            for block in content:
                yield from self.of_block(block)

    def of_block(self, block: Block) -> Iterator[Piece]:
        checkpoint()
        match block.type:
            case "text":
                yield block.text or ""
            case "image":
                if present(block.transformations):
                    self._sent.left_out.add("transformations")
                yield self._image(block.source)
            case "document":
                self._note_citations(block)
                if block.context:
                    yield block.context
                yield from self._document(block.source, block.title)
            case "search_result":
                self._note_citations(block)
                source = block.source if isinstance(block.source, str) else ""
                yield f"[Search result: {block.title or ''} {source}]"
                yield from self.pieces(block.content)
            case "tool_reference" if block.tool_name:
                self._sent.referenced_tools.append(block.tool_name)
                yield f"The tool {backend_name(block.tool_name)} is now available."
            case "thinking" | "redacted_thinking" | "fallback":
                pass
            case "compaction":
                yield from self.pieces(block.content)
            case other:
                yield attachments.unknown_block(self._sent, other)

    def _note_citations(self, block: Block) -> None:
        if block.citations and value_at(block.citations, "enabled"):
            self._sent.left_out.add("citations")

    def _image(self, source: Source | str | None) -> Piece:
        match source:
            case Source(type="base64", media_type=str(media_type), data=str(data)):
                url = f"data:{media_type};base64,{data}"
            case Source(type="url", url=str(url)):
                pass
            case Source(type="base64" | "url" | None) | str() | None:
                raise InvalidRequest(
                    "An image's source needs a type, with media_type and data or with a url."
                )
            case _:
                return attachments.stored_file(self._sent, "image")
        return attachments.image(self._sent, url)

    def _document(self, source: Source | str | None, title: str | None) -> Iterator[Piece]:
        what = f'The document "{title}"' if title else "A document"
        match source:
            case Source(type="text", data=str(text)):
                yield jsontext.join(attachments.document(title, text), "\n")
            case Source(type="content", content=content):
                yield f"[Document: {title}]" if title else "[Document]"
                yield from self.pieces(content)
            case Source(type="base64", data=str(data), media_type=str(kind)) if kind.startswith("text/"):
                try:
                    text = base64.b64decode(data).decode(errors="replace")
                    yield jsontext.join(attachments.document(title, text), "\n")
                except ValueError:
                    yield note(self._sent, "document", what, "its base64 is damaged")
            case Source(type="base64", data=str(data)):
                yield attachments.pdf(self._sent, data, title)
            case Source(url=str(url)):
                yield note(self._sent, "document", what, f"it is at {url}, and URLs are not fetched")
            case _:
                yield note(self._sent, "document", what, "its source cannot be read here")


def as_user_text(system: str | Raw) -> str | Raw:
    """For a back end that takes no system message in that place."""
    return jsontext.join(["<system>", system, "</system>"], "\n")


def content_of(pieces: Iterable[Piece], as_part: Callable[[Piece], Json]) -> str | Raw | list[Json]:
    """A message's content in OpenAI's two APIs: a string where it can be, which every back end takes."""
    parts = _joined(pieces)
    if len(parts) == 1 and isinstance(parts[0], str | Raw):
        return parts[0]
    return [as_part(piece) for piece in parts]


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The same pieces, with each run of texts as one."""
    parts: list[Piece] = []
    texts: list[str | Raw] = []
    for piece in pieces:
        if isinstance(piece, Image | Pdf):
            parts += [jsontext.join(texts, GAP), piece] if texts else [piece]
            texts = []
        elif piece:
            texts.append(piece)
    return [*parts, jsontext.join(texts, GAP)] if texts else parts
