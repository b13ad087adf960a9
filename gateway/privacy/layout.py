"""What the fields of a Chat Completions request hold. Whatever is not listed here is masked."""

from enum import Enum, auto
from typing import TypeAlias


class Holds(Enum):
    STRUCTURE = auto()  # names, ids and opaque payloads, which a back end needs as they are
    TEXT = auto()
    JSON_TEXT = auto()
    MODEL_TEXT = auto()  # never restored, so it comes back with its placeholders


# Looked up for every field, and a module's name is quicker to reach than an enum's.
STRUCTURE, TEXT, JSON_TEXT, MODEL_TEXT = Holds

# A list has the layout of its items.
Layout: TypeAlias = Holds | dict[str, "Layout"]


def _structure(*names: str) -> dict[str, Layout]:
    return dict.fromkeys(names, STRUCTURE)


def _object(*structural: str, **fields: Layout) -> dict[str, Layout]:
    return _structure("type", *structural) | fields


_SIGNATURES = ("signature", "thought_signature", "encrypted_content")
_VENDOR_STATE = _object(*_SIGNATURES, google=_object(*_SIGNATURES))
MEDIA = _object("url", "detail")  # or a bare URL
_PART = _object(
    *_SIGNATURES,
    text=TEXT,
    image_url=MEDIA,
    video_url=MEDIA,
    audio_url=MEDIA,
    input_audio=_object("data", "format"),
    file=_object("file_data", "file_id"),
)
_CALL = _object("name", arguments=JSON_TEXT)
_FUNCTION = _object("name", "strict", description=TEXT, parameters=TEXT)
_TOOL = _object(function=_FUNCTION, custom=_object("name"))

MESSAGE = _object(
    "role",
    "tool_call_id",
    *_SIGNATURES,
    content=_PART,
    images=_PART,
    audio=_object("id", "data"),
    tool_calls=_object(
        "id", *_SIGNATURES, function=_CALL, custom=_object("name"), extra_content=_VENDOR_STATE
    ),
    function_call=_CALL,
    reasoning_details=_object("id", "format", "data", *_SIGNATURES, text=MODEL_TEXT, summary=MODEL_TEXT),
    thinking_blocks=_object("data", *_SIGNATURES),
    extra_content=_VENDOR_STATE,
)
# Here `name` is a function's. In other messages it is a person's.
RESULT_MESSAGE = MESSAGE | _structure("name")

# What a model reads before the messages.
PREAMBLE: dict[str, Layout] = {
    "tools": _TOOL,
    "functions": _FUNCTION,
    "response_format": _object(json_schema=_object("name", "strict")),
}
REQUEST = PREAMBLE | _object(
    "model",
    "seed",
    messages=MESSAGE,
    tool_choice=_object(function=_FUNCTION, custom=_object("name"), allowed_tools=_object(tools=_TOOL)),
    function_call=_FUNCTION,
    prediction=_object(content=_PART),
)
