"""Messages, blocks and tools. msgspec checks them while it parses them, in one pass."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.errors import InvalidRequest

_ABSENT = Raw(), Raw(b"null")
_NO_TEXT = *_ABSENT, Raw(b'""')
_STRING, _OBJECT = b'"{'


def _described(*types: str) -> msgspec.Meta:
    """What a Raw field may hold, for the OpenAPI document."""
    return msgspec.Meta(extra_json_schema={"type": [*types, "null"]})


class Source(Struct, gc=False):
    type: str | None = None
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    content: "str | list[Block] | None" = None


class Block(Struct, gc=False):
    """A block of any type, so that one of a type that we do not know can become a note."""

    type: str
    text: str | None = None
    content: "str | list[Block] | dict[str, Raw] | None" = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = Raw()
    tool_use_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    status: str | None = None
    thinking: str | None = None
    signature: str | None = None
    citations: Raw = Raw()
    transformations: Raw = Raw()
    cache_control: Raw = Raw()


class TurnBlock(Block, gc=False):
    """A block of a turn. Tool output is most of what an agent sends, so where it is a string it stays Raw."""

    content: Annotated[Raw, _described("string", "array", "object")] = Raw()  # type: ignore[assignment]
    tool: Raw = Raw()
    tool_changes: Raw = Raw()

    def __post_init__(self) -> None:
        # msgspec adds the path to these errors.
        if (kind := self.type) == "text":
            if self.text is None:
                raise ValueError("A text block needs its text")
        elif kind == "tool_use":
            if not (self.id and self.name):
                raise ValueError("A tool_use block needs an id and a name")
            if not is_object(self.input) and present(self.input):
                raise ValueError("A tool_use block's input must be an object")
        elif kind in ("tool_result", "search_result"):
            if kind == "tool_result" and not self.tool_use_id:
                raise ValueError("A tool_result block needs a tool_use_id")
            if self.status == "failed":
                self.is_error = True
            if not _is(self.content, _STRING):
                checkpoint()
                self.content = _blocks(self.content)


class TurnConfig(Struct, gc=False):
    effort: Annotated[str, msgspec.Meta(max_length=64)] | None = None


class Message(Struct, gc=False):
    content: str | list[TurnBlock] = None  # type: ignore[assignment]
    role: str | None = None
    clear_at: str | None = None
    output_config: TurnConfig | None = None

    def __post_init__(self) -> None:
        if self.content is None:
            if not self.output_config:
                raise ValueError("Object missing required field `content`")
            self.content = []

    def blocks(self) -> list[TurnBlock]:
        return [TurnBlock("text", self.content)] if isinstance(self.content, str) else self.content


class Tool(Struct, gc=False):
    name: str | None = None
    type: str | None = None
    description: Annotated[Raw, _described("string")] = Raw()
    input_schema: Raw = Raw()
    strict: bool | None = None
    defer_loading: bool | None = None
    eager_input_streaming: bool | None = None
    max_uses: int | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    allowed_callers: list[str] | None = None
    input_examples: Raw = Raw()

    def __post_init__(self) -> None:
        if self.type in (None, "custom") and not self.name:
            raise ValueError("A tool needs a name")
        if not _is(self.description, _STRING) and present(self.description):
            raise ValueError("A tool's description must be a string")
        if not is_object(self.input_schema) and present(self.input_schema):
            raise ValueError("A tool's input_schema must be an object")
        # Tools outlive the body, and a Raw is a view that would keep all of it.
        self.description, self.input_schema = self.description.copy(), self.input_schema.copy()
        if self.input_examples:
            self.input_examples = self.input_examples.copy()


SystemAndTurns = tuple[Sequence[Block], Sequence[Message]]
NO_TURNS: SystemAndTurns = (), ()

_CONTENT: msgspec.json.Decoder[Any] = msgspec.json.Decoder(list[Block] | None)


def present(value: Raw) -> bool:
    return value not in _ABSENT


def has_text(string: Raw) -> bool:
    return string not in _NO_TEXT


def text_of(string: str | Raw) -> str:
    if isinstance(string, str):
        return string
    try:
        return str(jsontext.decode(string, jsontext.ANY))
    except jsontext.BadJson as error:
        raise InvalidRequest(f"The body is not a valid request: {error}.") from None


def _blocks(content: Raw) -> Any:
    try:
        return jsontext.decode(content, _CONTENT) if content else None
    except jsontext.BadJson as error:
        raise ValueError(f"Its content is not a string or a list of blocks: {error}") from None


def is_string(value: Raw) -> bool:
    return _is(value, _STRING)


def is_object(value: Raw) -> bool:
    return _is(value, _OBJECT)


def _is(value: Raw, opening: int) -> bool:
    return len(value) > 0 and memoryview(value)[0] == opening
