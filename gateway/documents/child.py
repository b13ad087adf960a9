"""The child process: limits as a JSON argument, a base64 PDF in, a JSON `Reading` out.

It is a script. The gateway never imports it, and it imports nothing of the gateway.
"""

import base64
import contextlib
import io
import json
import os
import resource
import signal
import sys
from typing import Any, BinaryIO, cast

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError, LimitReachedError
from pypdf.generic import DecodedStreamObject, EncodedStreamObject

DAMAGED = "it is damaged"
ENCRYPTED = "it is encrypted"
NO_TEXT = "it has no text, as in a scan"
NOT_BASE64 = "it is not valid base64"
TOO_LARGE = "it is too large to read"

SECONDS_TO_WRAP_UP = 2
NICENESS = 10  # a tenth of a core that the worker wants too
PIECE = 2**18
STREAMS = (DecodedStreamObject, EncodedStreamObject)  # isinstance is slow on pypdf's classes


class Unreadable(Exception):
    """The file, or one page, gives no text, for one of the reasons above."""


class OutOfTime(BaseException):
    """The CPU time is used up. Not an Exception, or pypdf would catch it and carry on."""


def main() -> None:
    limits = json.loads(sys.argv[1])
    confine(limits["cpu_seconds"], limits["memory_bytes"])
    try:
        pdf = open_pdf(decode(sys.stdin.buffer))
        reading = {"text": document_text(pdf, limits["pages"], limits["characters"])}
    except (Exception, OutOfTime) as error:
        reading = {"failure": reason_for(error)}
    signal.signal(signal.SIGXCPU, signal.SIG_IGN)
    # A font's own character map can yield half a surrogate pair, which is not valid text.
    sys.stdout.buffer.write(json.dumps(reading, ensure_ascii=False).encode(errors="replace"))


def confine(cpu_seconds: int, memory_bytes: int) -> None:
    def stop_reading(*_: object) -> None:
        signal.signal(signal.SIGXCPU, signal.SIG_IGN)
        raise OutOfTime

    os.nice(NICENESS)
    signal.signal(signal.SIGXCPU, stop_reading)
    for kind, soft, hard in (
        (resource.RLIMIT_CPU, cpu_seconds, cpu_seconds + SECONDS_TO_WRAP_UP),
        (resource.RLIMIT_DATA, memory_bytes, memory_bytes),
        (resource.RLIMIT_CORE, 0, 0),  # a core dump would put the document on disk
    ):
        with contextlib.suppress(ValueError):  # a lower limit holds already, or the system has no such limit
            resource.setrlimit(kind, (soft, hard))


def decode(source: BinaryIO) -> BinaryIO:
    """Piece by piece, so that the base64 is never in memory beside the file."""
    content, rest = io.BytesIO(), b""
    try:
        while piece := source.read(PIECE):
            rest += piece.translate(None, b" \t\r\n")
            whole = len(rest) // 4 * 4
            content.write(base64.b64decode(rest[:whole], validate=True))
            rest = rest[whole:]
        content.write(base64.b64decode(rest, validate=True))
    except ValueError:
        raise Unreadable(NOT_BASE64) from None
    return content


def open_pdf(content: BinaryIO) -> PdfReader:
    try:
        pdf = PdfReader(content)
    except (DependencyError, NotImplementedError):  # a cipher or a security handler that pypdf lacks
        raise Unreadable(ENCRYPTED) from None
    # A file that only restricts printing or copying has an empty password.
    if pdf.is_encrypted and not pdf.decrypt(""):
        raise Unreadable(ENCRYPTED)
    return pdf


def document_text(pdf: PdfReader, max_pages: int, max_characters: int) -> str:
    """Each page under a heading, and a note in square brackets for whatever is left out."""
    page_count = len(pdf.pages)
    sections: list[str] = []
    failures: list[str] = []
    room = max_characters
    try:
        for index in range(min(page_count, max_pages)):
            try:
                text = page_text(pdf.pages[index])
                remark = "; its pictures are left out" if has_pictures(pdf.pages[index]) else ""
            except Exception as error:
                failures.append(reason_for(error))
                sections.append(f"[Page {index + 1} is left out: {failures[-1]}.]")
                continue
            finally:
                forget_streams(pdf)
            cut = "\n[The rest of this page is left out.]" if len(text) > room else ""
            sections.append(f"[Page {index + 1}{remark}]\n{text[:room]}{cut}")
            room -= len(text)
            if room <= 0:
                break
    except OutOfTime:
        if room == max_characters:
            raise
    if room == max_characters:  # not one page had text
        if page_count > max_pages:
            raise Unreadable(f"its first {max_pages} pages have no readable text")
        raise Unreadable(next((reason for reason in failures if reason != NO_TEXT), NO_TEXT))
    if len(sections) < page_count:
        sections.append(f"[Reading stopped after page {len(sections)} of {page_count}: the PDF is too long.]")
    return "\n\n".join(sections)


def page_text(page: PageObject) -> str:
    if text := page.extract_text().strip():
        return text
    raise Unreadable(NO_TEXT)


def forget_streams(pdf: PdfReader) -> None:
    """pypdf keeps every picture and page that it has met, which adds up to several times the file."""
    kept = pdf.resolved_objects
    for key in [key for key, value in kept.items() if type(value) in STREAMS]:
        del kept[key]


def has_pictures(page: PageObject) -> bool:
    # `page.images` would parse the page a second time, and wants Pillow.
    try:
        drawn = cast(Any, page["/Resources"])["/XObject"]
        return any(drawn[name]["/Subtype"] == "/Image" for name in drawn)
    except (KeyError, TypeError):
        return False


def reason_for(error: BaseException) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    return TOO_LARGE if isinstance(error, OutOfTime | MemoryError | LimitReachedError) else DAMAGED


if __name__ == "__main__":
    main()
