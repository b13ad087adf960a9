"""The tokenizer files that models name, for exact counts without a back end."""

from collections.abc import Callable, Iterable
from typing import Any

from gateway.config import Model
from gateway.errors import SettingsError


class TokenizerFiles:
    def __init__(self, models: Iterable[Model]) -> None:
        self._loaded: dict[str, Any] = {}
        for model in models:
            if model.tokenizer and model.tokenizer not in self._loaded:
                self._loaded[model.tokenizer] = _load(model.tokenizer, f"models.{model.id}.tokenizer")

    def counter(self, model: Model) -> Callable[[str], int] | None:
        if not model.tokenizer:
            return None
        tokenizer = self._loaded[model.tokenizer]
        return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def _load(path: str, setting: str) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise SettingsError(
            f"{setting}: needs the `tokenizers` package; pip install 'tokenizers>=1'"
        ) from None
    try:
        tokenizer = Tokenizer.from_file(path)
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    except (OSError, ValueError) as error:
        raise SettingsError(f"{setting}: cannot read {path}: {error}") from None
