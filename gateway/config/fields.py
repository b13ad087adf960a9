"""Single settings, read the way people type them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from marshmallow import ValidationError, fields, validate

from gateway.money import parse_amount

HEADER_VALUE = validate.Regexp(r"[ -~]*\Z", error="Must be printable ASCII on one line.")
HEADER_NAME = validate.Regexp(
    r"(?!(?:content-length|transfer-encoding)\Z)[\w-]+\Z",
    re.ASCII | re.IGNORECASE,
    error="Not a header that can be set.",
)


def positive() -> fields.Integer:
    return Whole(validate=validate.Range(1, 10**12))


def seconds() -> fields.Float:
    return fields.Float(validate=validate.Range(0, min_inclusive=False))


class Whole(fields.Integer):
    """An integer or its digits; marshmallow alone would round 1.5 down."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> int:
        return super()._deserialize(str(value), *args, **kwargs)


class Switch(fields.Boolean):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool:
        return super()._deserialize(str(value).lower(), *args, **kwargs)


class Keyword(fields.String):
    """One of some words, in any letter case and with any punctuation: `llama.cpp`, `vLLM`."""

    def __init__(self, choices: tuple[str, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._choices = {self._letters(choice): choice for choice in choices}

    @staticmethod
    def _letters(word: str) -> str:
        return re.sub(r"[\W_]", "", word.lower())

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        if choice := self._choices.get(self._letters(str(value))):
            return choice
        raise ValidationError(f"{value!r} is not one of: {', '.join(self._choices.values())}.")


class OneOrMany(fields.List[str]):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[str | None]:
        return super()._deserialize([value] if isinstance(value, str) else value, *args, **kwargs)


class Amount(fields.Field[int]):
    def __init__(self, *, signed: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._signed = signed

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> int:
        try:
            amount = parse_amount(value)
        except ValueError as error:
            raise ValidationError(f"{error}.") from None
        if amount < 0 and not self._signed:
            raise ValidationError("Must not be negative.")
        return amount


class BaseUrl(fields.String):
    """Errors never repeat the value, which may hold a secret."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        text = super()._deserialize(value, *args, **kwargs).strip()
        try:
            url = urlsplit(text)
            host = re.fullmatch(rb"[\w:][\w.:%-]*", (url.hostname or "").encode("idna"))
            valid = url.scheme in ("http", "https") and host and url.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"\s", text):
            raise ValidationError("Must be a URL like http://localhost:8080/v1.")
        if url.username is not None:
            raise ValidationError("Must not hold a user name; set a key or an Authorization header.")
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        return url._replace(path=path, fragment="").geturl()


class Origins(fields.Field[list[str]]):
    """A list, or origins between commas, each in the form that a browser sends."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[str]:
        given = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        origins = []
        for origin in re.findall(r"[^\s,;]+", given.lower()):
            origin = re.sub(r"(?<=^https://)(.+):443$|(?<=^http://)(.+):80$", r"\1\2", origin.rstrip("/"))
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
                raise ValidationError(
                    f"{origin!r} is not an origin like https://app.example.com, with no path."
                )
            origins.append(origin)
        return origins


class DatabaseUrl(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        scheme, _, rest = super()._deserialize(value, *args, **kwargs).partition("://")
        family = scheme.lower().partition("+")[0]
        if family in ("postgres", "postgresql"):
            if rest.partition("?")[0].count("@") > 1:  # the rest would be quoted in errors, as a host
                raise ValidationError("Write any @ in the user name or password as %40.")
            return f"postgresql+psycopg://{rest}"
        if family != "sqlite" or not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise ValidationError(
                "Must be like sqlite:///gateway.db or postgresql://user:password@host/name."
            )
        return f"sqlite:///{Path(rest[1:]).expanduser().absolute()}"


class Aliases(fields.Dict):
    """A table, or `pattern=model` pairs between commas."""

    def __init__(self) -> None:
        super().__init__(fields.String(), fields.String())

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, str):
            pairs = [pair.split("=") for pair in re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", value)) if pair]
            if not all(len(pair) == 2 and all(pair) for pair in pairs):
                raise ValidationError("Must be pattern=model pairs, such as claude-*=qwen3-32b.")
            value = dict(pairs)
        return super()._deserialize(value, *args, **kwargs)  # type: ignore[no-untyped-call]


def problems(messages: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """marshmallow's nested messages as (dotted path, message)."""
    if isinstance(messages, Mapping):
        for key, inner in messages.items():
            yield from problems(inner, path if key in ("_schema", "value") else (*path, str(key)))
    elif isinstance(messages, list):
        for inner in messages:
            yield from problems(inner, path)
    else:
        yield ".".join(path), str(messages)
