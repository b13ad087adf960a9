"""A client's request, as far as it is parsed. Bulky text stays `Raw`."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct

from gateway import jsontext
from gateway.apis import validation
from gateway.errors import InvalidRequest
from gateway.jsontext import Json


class ContentPart(Struct, gc=False):
    type: str = "input_text"
    text: str | None = None
    refusal: str | None = None
    image_url: Any = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None


class Domains(Struct, gc=False):
    allowed_domains: list[str] | None = None


class ToolDefinition(Struct, gc=False):
    type: str
    name: str | None = None
    description: Raw = Raw()
    parameters: Raw = Raw()
    strict: bool | None = None
    format: Any = None  # of a custom tool's text
    tools: "list[ToolDefinition] | None" = None  # of a namespace
    execution: Any = None
    external_web_access: bool | None = None
    filters: Raw = Raw()


class Item(Struct, gc=False):
    """An input item of any type, so that one of a type that we do not know can become a note."""

    type: str | None = None
    id: str | None = None
    role: str | None = None
    content: str | list[ContentPart] | None = None
    summary: str | list[ContentPart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Raw = Raw()
    output: Raw = Raw()
    action: Any = None
    status: Any = None
    tools: Raw = Raw()

    def __post_init__(self) -> None:
        if self.type is None:
            self.type = "item_reference" if self.id and not self.role else "message"


@dataclass(slots=True)
class Body:
    fields: dict[str, Raw]  # those that are not null
    checked: Json  # the small ones among them that we read
    items: list[Item]
    callees: "dict[str, Callee]"
    has_offline_search: bool  # a web search that may use only the provider's own index


class Callee(Struct, frozen=True, gc=False):
    """A tool as the client knows it. To other APIs, each is a function with one flat name."""

    item_type: str  # of a call to it
    name: str
    namespace: str | None = None


def decode_field(name: str, value: bytes | Raw, decoder: msgspec.json.Decoder[Any]) -> Any:
    """Its errors name the field, as they would if the whole body were decoded at once."""
    try:
        return jsontext.decode(value, decoder)
    except jsontext.BadJson as error:
        why, path = validation.located(error)
        raise InvalidRequest(f"{name}{'.' if path else ''}{path}: {why}.") from None


def needs_state(field: str) -> InvalidRequest:
    return InvalidRequest(
        f"{field}: this gateway stores nothing between requests. Send the whole input with each request."
    )
