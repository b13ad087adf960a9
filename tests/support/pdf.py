"""Small PDFs, built by hand."""

import base64
import zlib

PICTURE = b"q 100 0 0 100 0 0 cm /Picture Do Q "


def words(text):
    return b"BT /Font 12 Tf 20 100 Td (%s) Tj ET " % text.encode("cp1252")


def stream(entries, content):
    return b"<< %s /Length %d >>\nstream\n%s\nendstream" % (entries, len(content), content)


def pdf(*pages, encoding=b"/FlateDecode"):
    """A PDF with one page for each content stream."""
    kids = b" ".join(b"%d 0 R" % (5 + 2 * n) for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d /MediaBox [0 0 200 200] >>" % (kids, len(pages)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        stream(b"/Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8", b"\0"),
    ]
    for content in pages:
        pictures = b"/XObject << /Picture 4 0 R >>" if PICTURE in content else b""
        resources = b"/Resources << /Font << /Font 3 0 R >> %s >>" % pictures
        objects.append(b"<< /Type /Page /Parent 2 0 R %s /Contents %d 0 R >>" % (resources, len(objects) + 2))
        objects.append(stream(b"/Filter " + encoding, zlib.compress(content, 1)))
    file, table = bytearray(b"%PDF-1.7\n"), b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    ending = b"xref\n0 %d\n%strailer << /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(file) + ending % (size, table, size, len(file))


def b64(file):
    return base64.b64encode(file).decode()


def document(file):
    return {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": b64(file)},
    }
