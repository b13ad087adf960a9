"""Images and PDFs as content parts, or the text that stands in for them. Both dialects use these."""

import re

from gateway.errors import InvalidRequest
from gateway.translate.terms import Json, Plan

_IMAGE_DATA = re.compile(r"data:image/[\w.+-]{1,40}(?:;[\w=-]{1,40}){0,3},", re.IGNORECASE | re.ASCII)

Piece = str | Json  # text, or a content part that is not text


def note(plan: Plan, kind: str, what: str, why: str) -> str:
    """Tells the model, and through a header the client, that something is missing."""
    plan.left_out.add(kind)
    return f"[{what} was left out here: {why}.]"


def check_url(url: str) -> None:
    """A model server may open a file: URL on its own disk."""
    if not url[:8].lower().startswith(("http://", "https://", "data:")):
        raise InvalidRequest("The URL of an image or other media must start with http://, https:// or data:.")


def image(plan: Plan, part: Json, url: str) -> Piece:
    check_url(url)
    if url[:5].lower() == "data:" and not _IMAGE_DATA.match(url):
        if url[:20].lower() == "data:application/pdf":
            return pdf(plan, url.partition(",")[2], None)
        raise InvalidRequest("An image's data needs an image media type, such as image/png.")
    if plan.terms.vision and "images" not in plan.terms.refused:
        return part
    return note(plan, "image", "An image", "this model reads only text")


def pdf(plan: Plan, data: str, title: str | None) -> Piece:
    terms = plan.terms
    # A file cannot be masked; its text can.
    if terms.backend.profile.pdf_files and not terms.backend.mask and "files" not in terms.refused:
        file = {"filename": title or "document.pdf", "file_data": f"data:application/pdf;base64,{data}"}
        return {"type": "file", "file": file}
    text = terms.pdf_texts.get(data)
    if text is None:
        plan.unread_pdfs.append(data)
        return ""
    if isinstance(text, ValueError):
        return note(plan, "document", f'The PDF "{title}"' if title else "A PDF", str(text))
    return document(title, text)


def document(title: str | None, text: str) -> str:
    return f"[Document{f': {title}' if title else ''}]\n{text}\n[End of document]"
