"""Images and PDFs, or the text that stands in for them. Every route sends its media through here."""

import re
from dataclasses import dataclass

from gateway.apis.base import BackendRequest
from gateway.errors import InvalidRequest

_IMAGE_DATA = re.compile(r"data:image/[\w.+-]{1,40}(?:;[\w=-]{1,40}){0,3},", re.IGNORECASE | re.ASCII)
_PDF_DATA = "data:application/pdf"
_MEDIA_WORDS = ("image", "audio", "video", "file", "attachment", "media", "document", "url", "path")
_LONGEST_NAME = 64


@dataclass(slots=True)
class Image:
    url: str  # http, https or data


@dataclass(slots=True)
class Pdf:
    data: str  # base64
    title: str

    @property
    def url(self) -> str:
        return f"{_PDF_DATA};base64,{self.data}"


def note(sent: BackendRequest, kind: str, what: str, why: str) -> str:
    """Tells the model, and through a header the client, that something is missing."""
    sent.left_out.add(kind[:_LONGEST_NAME])
    return f"[{what} was left out here: {why}.]"


def unknown_block(sent: BackendRequest, kind: str) -> str:
    return note(sent, kind, f"A block of type {kind[:_LONGEST_NAME]}", "it cannot be passed to this model")


def stored_file(sent: BackendRequest, kind: str) -> str:
    """A file's id would reach the files of the operator's own account at the provider."""
    return note(sent, kind, "An image" if kind == "image" else "A file", "stored files are not available")


def names_media(field: str) -> bool:
    """Some servers take media from fields that are named so, or find state of the provider's by them."""
    return any(word in field.lower() for word in _MEDIA_WORDS)


def check_url(url: str) -> None:
    """A model server may open a file: URL, or a bare path, on its own disk."""
    if not url[:8].lower().startswith(("http://", "https://", "data:")):
        raise InvalidRequest("The URL of an image or other media must start with http://, https:// or data:.")


def image(sent: BackendRequest, url: str) -> str | Image | Pdf:
    check_url(url)
    if url[:5].lower() == "data:" and not _IMAGE_DATA.match(url):
        if url[: len(_PDF_DATA)].lower() == _PDF_DATA:
            return pdf(sent, url.partition(",")[2], None)
        raise InvalidRequest("An image's data needs an image media type, such as image/png.")
    if sent.options.vision and "images" not in sent.options.unsupported:
        if sent.images_dropped < sent.options.images_too_many:
            sent.images_dropped += 1
            return note(sent, "image", "An earlier image", "this model takes only a few at once")
        sent.images += 1
        return Image(url)
    if (texts := sent.options.image_texts) is None:
        return note(sent, "image", "An image", "this model reads only text")
    if url not in texts:
        sent.unseen_images.append(url)
        return "[An image]"
    if text := texts[url]:
        return f"[An image, as another model describes it]\n{text}\n[End of the image]"
    return note(sent, "image", "An image", "this model reads only text, and no other could describe it")


def takes_files(sent: BackendRequest) -> bool:
    """A file cannot be masked; its text can."""
    backend = sent.options.backend
    return backend.profile.pdf_files and not backend.mask and "files" not in sent.options.unsupported


def pdf(sent: BackendRequest, data: str, title: str | None) -> str | Pdf:
    if takes_files(sent):
        return Pdf(data, title or "document.pdf")
    text = sent.options.pdf_texts.get(data)
    if text is None:
        sent.unread_pdfs.append(data)
        return ""
    if isinstance(text, ValueError):
        return note(sent, "document", f'The PDF "{title}"' if title else "A PDF", str(text))
    return "\n".join(document(title, text))


def document(title: str | None, text: str) -> tuple[str, str, str]:
    return f"[Document{f': {title}' if title else ''}]", text, "[End of document]"
