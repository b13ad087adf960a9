"""The long-lived parts of one gateway, which its requests share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from gateway.accounts import Accounts
from gateway.accounts.entries import Record
from gateway.backends.catalogue import Catalogue
from gateway.backends.lessons import Lessons
from gateway.backends.routing import Router
from gateway.config import Settings
from gateway.documents import PdfTexts
from gateway.errors import SettingsError
from gateway.privacy import Masker
from gateway.relay.line import Line
from gateway.relay.tokenizer_files import TokenizerFiles


class Services:
    def __init__(self, settings: Settings, on_record: Callable[[Record], Any] = lambda record: None) -> None:
        if not settings.backends:
            raise SettingsError(
                "There is no back end. Set GATEWAY_BACKEND_URL, or GATEWAY_CONFIG to a TOML file."
            )
        self.settings, self.on_record = settings, on_record
        self._new_masker(b"")  # refuses a bad pattern now; the real secret may have to wait for the database
        self.tokenizers = TokenizerFiles(settings.models.values())
        self.catalogue = Catalogue(settings)
        self.router = Router(self.catalogue)
        self.lessons = Lessons()
        self.accounts = Accounts(settings, self.catalogue.states)
        self.pdf_texts = PdfTexts()
        self.lines: set[Line] = set()
        self.draining = False

    @cached_property
    def masker(self) -> Masker:
        return self._new_masker(self.accounts.secret)

    def cut_off(self) -> None:
        """End every running request with an error."""
        for line in list(self.lines):
            line.cut_off()

    def _new_masker(self, secret: bytes) -> Masker:
        try:
            return Masker(secret, off=self.settings.masking_off, patterns=self.settings.masking_patterns)
        except ValueError as error:
            raise SettingsError(f"masking: {error}") from None
