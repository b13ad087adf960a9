"""The content parts of an input message or of a tool's output."""

from typing import Any

import msgspec

from gateway.apis import attachments
from gateway.apis.attachments import Image, Pdf, names_media
from gateway.apis.base import BackendRequest
from gateway.apis.content import Content, Piece
from gateway.apis.responses.body import ContentPart
from gateway.apis.responses.translation import block_of
from gateway.concurrency.fairness import checkpoint
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

_TEXT_PARTS = ("input_text", "output_text", "summary_text", "reasoning_text", "text")


def as_part(piece: Piece, text_type: str = "input_text") -> Json:
    if isinstance(piece, Image):
        return {"type": "input_image", "image_url": piece.url, "detail": "auto"}
    if isinstance(piece, Pdf):
        return {"type": "input_file", "filename": piece.title, "file_data": piece.url}
    return {"type": text_type, "text": piece}


def allowed_parts(sent: BackendRequest, parts: Any, text_type: str = "input_text") -> list[Json]:
    """A client's own parts, with all media checked. A server may open a path in one on its own disk."""
    allowed = []
    for part in parts if isinstance(parts, list) else [parts]:
        checkpoint()
        if not isinstance(part, dict):
            raise InvalidRequest("input: each part of an item's content must be an object.")
        others = {name: value for name, value in part.items() if not names_media(name)}
        if part.get("type") in (*_TEXT_PARTS, "refusal"):
            allowed.append(others | ({"annotations": _citations(part)} if "annotations" in part else {}))
            continue
        for built in _media(sent, part, text_type):
            is_same = built["type"] == part.get("type")
            allowed.append(built | others if is_same else built)
    return allowed


def _citations(part: Json) -> list[Json]:
    """Those of files name the provider's own."""
    given = part["annotations"] if isinstance(part["annotations"], list) else ()
    return [each for each in given if isinstance(each, dict) and each.get("type") == "url_citation"]


def _media(sent: BackendRequest, given: Json, text_type: str) -> list[Json]:
    try:
        part = msgspec.convert(given, ContentPart)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"input: a part cannot be read: {error}.") from None
    if part.type == "input_file" and part.file_url and not part.file_data and attachments.takes_files(sent):
        attachments.check_url(part.file_url)
        return [{"type": "input_file", "file_url": part.file_url}]
    parts = [as_part(piece, text_type) for piece in Content(sent).of_block(block_of(part))]
    # The provider may read other kinds of file than PDFs, and goes by the type that the client gave.
    return [
        each | {"file_data": part.file_data} if "file_data" in each and part.file_data else each
        for each in parts
    ]
