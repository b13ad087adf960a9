"""The text of PDFs, for back ends that cannot take the files themselves."""

from gateway.documents.pdf_texts import PdfTexts
from gateway.documents.reader import PdfLimits, UnreadablePdf

__all__ = ["PdfLimits", "PdfTexts", "UnreadablePdf"]
