"""Content blocks as text and content parts."""

import base64
from collections.abc import Iterable, Iterator

from msgspec import Raw

from gateway.errors import InvalidRequest
from gateway.translate import attachments
from gateway.translate.attachments import Piece, note
from gateway.translate.messages.blocks import Block, Source, text_of
from gateway.translate.messages.tools import backend_name
from gateway.translate.terms import Json, Plan

GAP = "\n\n"  # between neighbouring blocks


class Content:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.referenced_tools: list[str] = []

    def pieces(self, content: object) -> Iterator[Piece]:
        if isinstance(content, str):
            yield content
        elif isinstance(content, Raw):
            yield text_of(content)
        elif isinstance(content, list):
            for block in content:
                yield from self.of_block(block)

    def of_block(self, block: Block) -> Iterator[Piece]:
        match block.type:
            case "text":
                yield block.text or ""
            case "image":
                yield self._image(block.source)
            case "document":
                if block.context:
                    yield block.context
                yield from self._document(block.source, block.title)
            case "search_result":
                source = block.source if isinstance(block.source, str) else ""
                yield f"[Search result: {block.title or ''} {source}]"
                yield from self.pieces(block.content)
            case "tool_reference" if block.tool_name:
                self.referenced_tools.append(block.tool_name)
                yield f"The tool {backend_name(block.tool_name)} is now available."
            case "thinking" | "redacted_thinking":
                pass
            case other:
                kind = other[:64]
                yield note(self._plan, kind, f"A block of type {kind}", "it cannot be passed to this model")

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
                return note(self._plan, "image", "An image", "stored files are not available")
        return attachments.image(self._plan, {"type": "image_url", "image_url": {"url": url}}, url)

    def _document(self, source: Source | str | None, title: str | None) -> Iterator[Piece]:
        what = f'The document "{title}"' if title else "A document"
        match source:
            case Source(type="text", data=str(text)):
                yield attachments.document(title, text)
            case Source(type="content", content=content):
                yield f"[Document: {title}]" if title else "[Document]"
                yield from self.pieces(content)
            case Source(type="base64", data=str(data), media_type=str(kind)) if kind.startswith("text/"):
                try:
                    yield attachments.document(title, base64.b64decode(data).decode(errors="replace"))
                except ValueError:
                    yield note(self._plan, "document", what, "its base64 is damaged")
            case Source(type="base64", data=str(data)):
                yield attachments.pdf(self._plan, data, title)
            case Source(url=str(url)):
                yield note(self._plan, "document", what, f"it is at {url}, and URLs are not fetched")
            case _:
                yield note(self._plan, "document", what, "its source cannot be read here")


def joined(pieces: Iterable[Piece]) -> str | list[Json]:
    """A message's content: a string where it can be, which every back end takes."""
    parts: list[Json] = []
    texts: list[str] = []
    for piece in pieces:
        if isinstance(piece, dict):
            parts += [{"type": "text", "text": GAP.join(texts)}, piece] if texts else [piece]
            texts = []
        elif piece:
            texts.append(piece)
    if not parts:
        return GAP.join(texts)
    return [*parts, {"type": "text", "text": GAP.join(texts)}] if texts else parts
