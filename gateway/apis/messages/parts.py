"""Text and media as Messages blocks."""

import base64
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from msgspec import Raw

from gateway.apis.attachments import Image, Pdf
from gateway.apis.content import Piece
from gateway.conversation.blocks import has_text, text_of
from gateway.jsontext import Json

_BLANK_IN_JSON = b" \\"  # what white space starts with there


def is_blank(text: str | Raw | None) -> bool:
    """The API refuses a text block that has only white space."""
    if isinstance(text, Raw):
        if not has_text(text):
            return True
        return memoryview(text)[1] in _BLANK_IN_JSON and text_of(text).isspace()
    return not text or text.isspace()


def text_block(text: str | Raw) -> Json:
    return {"type": "text", "text": text}


def blocks_of(pieces: Iterable[Piece]) -> list[Json]:
    blocks = []
    for piece in pieces:
        if isinstance(piece, Image):
            blocks.append({"type": "image", "source": _image_source(piece.url)})
        elif isinstance(piece, Pdf):
            source = {"type": "base64", "media_type": "application/pdf", "data": piece.data}
            blocks.append({"type": "document", "source": source, "title": piece.title})
        elif not is_blank(piece):
            blocks.append(text_block(piece))
    return blocks


def _image_source(url: str) -> Json:
    if url[:5].lower() != "data:":
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    media_type, *parameters = head[5:].lower().split(";")
    if "base64" not in parameters:
        data = base64.b64encode(unquote_to_bytes(data)).decode()
    return {"type": "base64", "media_type": media_type.replace("image/jpg", "image/jpeg"), "data": data}
