"""Makes up PDFs of plain text."""

import io
import random
from string import ascii_lowercase

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

LAST_LINE = "The report ends here."


def report(rng: random.Random, pages: int) -> bytes:
    writer = PdfWriter()
    font = _dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for number in range(1, pages + 1):
        lines = ["".join(rng.choices(ascii_lowercase + " " * 5, k=80)) for _ in range(45)]
        lines += [LAST_LINE] if number == pages else []
        shown = " ".join(f"({line}) '" for line in lines)
        content = DecodedStreamObject()
        content.set_data(f"BT /Body 10 Tf 14 TL 60 780 Td {shown} ET".encode())
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(Body=font))
        page.replace_contents(content.flate_encode())
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _dictionary(**entries: str | DictionaryObject) -> DictionaryObject:
    return DictionaryObject(
        (NameObject(f"/{key}"), NameObject(value) if isinstance(value, str) else value)
        for key, value in entries.items()
    )
