"""The content parts of a chat message."""

import re
from typing import Any

from gateway.apis import attachments
from gateway.apis.attachments import Image, Pdf
from gateway.apis.base import BackendRequest
from gateway.apis.content import Piece
from gateway.concurrency.fairness import checkpoint
from gateway.jsontext import Json

_TEXT_PARTS = ("text", "refusal", "thinking")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]{4096}|(?!/)[A-Za-z0-9+/=\s]*\Z")  # a short one could be a path


def as_part(piece: Piece) -> Json:
    if isinstance(piece, Image):
        return {"type": "image_url", "image_url": {"url": piece.url}}
    if isinstance(piece, Pdf):
        return {"type": "file", "file": {"filename": piece.title, "file_data": piece.url}}
    return {"type": "text", "text": piece}


def allowed_parts(sent: BackendRequest, content: Any) -> list[Json]:
    """A client's own parts, each built anew from the fields that we know and have checked.

    Servers differ in which fields they take for media, and may open a path in any of them on their own disk.
    """
    parts = []
    for part in content if isinstance(content, list) else [content]:
        checkpoint()
        parts.append(allowed := _allowed(sent, part))
        match part:
            case {"cache_control": dict(mark)}:
                allowed["cache_control"] = {
                    name: str(mark[name])[:16] for name in ("type", "ttl") if name in mark
                }
            case {"signature": str(signature)}:
                allowed["signature"] = signature
    return parts


def _allowed(sent: BackendRequest, part: Any) -> Json:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return as_part(text)
        case {"type": str(kind)} if kind in _TEXT_PARTS and isinstance(part.get(kind), str):
            return {"type": kind, kind: part[kind]}
        case {"type": "thinking", "thinking": list(inner)}:  # Mistral's
            return {"type": "thinking", "thinking": allowed_parts(sent, inner)}
        case {"image_url": ({"url": str(url)} | str(url)) as given}:
            allowed = as_part(attachments.image(sent, url))
            if "image_url" in allowed and isinstance(given, dict) and isinstance(given.get("detail"), str):
                allowed["image_url"]["detail"] = given["detail"]
            return allowed
        case {"file": {"file_data": str(data)} as file} | ({"file_data": str(data)} as file):
            return as_part(
                attachments.pdf(sent, data.rpartition(",")[2], str(file.get("filename") or "") or None)
            )
        case {"file": _}:
            return as_part(attachments.stored_file(sent, "document"))
        case {"video_url": {"url": str(url)} | str(url)} | {"audio_url": {"url": str(url)} | str(url)}:
            attachments.check_url(url)
            kind = "video_url" if "video_url" in part else "audio_url"
            return {"type": kind, kind: {"url": url}}
        case {"input_audio": {"data": str(data), "format": str(format)}}:
            if not _BASE64.match(data):
                attachments.check_url(data)
            return {"type": "input_audio", "input_audio": {"data": data, "format": format}}
        case {"type": str(kind)}:
            return as_part(attachments.unknown_block(sent, kind))
    return as_part(attachments.unknown_block(sent, "unknown"))
