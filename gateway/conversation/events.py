"""An answer, piece by piece. Decoders make these events, rules change them, and writers send them on.

Fields named `native` are set only where client and back end speak the same API. They hold what that API
has and this form lacks, and only its own writer reads them.
"""

from typing import Any

from msgspec import Struct

from gateway.jsontext import Json


class Text(Struct, gc=False):
    text: str
    native: Any = None


class Thinking(Struct, gc=False):
    text: str
    native: Any = None


class Signature(Struct, gc=False):
    """Ends a thinking block, with the opaque state that the back end needs on the next turn."""

    value: str
    hidden_tokens: int = 0  # about how much reasoning it stands for that was not shown


class BlockStart(Struct, gc=False):
    """Ends the open block and any calls before it. Text and thinking need none; other blocks come whole."""

    block: Json
    native: Any = None


class CallFragment(Struct, gc=False):
    """All or part of a tool call, as the back end sent it."""

    index: int | None = None
    id: str | int | None = None
    name: str = ""
    arguments: str = ""
    is_whole: bool = False
    is_json: bool = True  # a custom tool takes plain text
    state: Any = None  # opaque, and must go back with this call
    native: Any = None


class ToolCall(Struct, gc=False):
    """A call, put together from its fragments."""

    id: str
    name: str
    arguments: str | None  # None if they follow as Arguments events
    is_json: bool = True
    native: Any = None
    was_blank: bool = False  # the model wrote no arguments at all, and they stand as {}


class Arguments(Struct, gc=False):
    text: str


class Annotation(Struct, gc=False):
    """Something about the answer that is not content, such as log probabilities or a citation."""

    native: Any
    size: int  # in bytes, which count towards a request's memory
    is_content: bool = False  # it is an answer all the same, such as an image


class Choice(Struct, gc=False):
    """The events that follow belong to this one of several answers to the same request."""

    index: int


class End(Struct, gc=False):
    """The last event of each choice."""

    reason: str  # a stop reason of the Messages API
    stop_sequence: str | None = None
    native: Any = None

    @property
    def is_cut_off(self) -> bool:
        return self.reason in ("max_tokens", "model_context_window_exceeded", "refusal")


Event = (
    Text | Thinking | Signature | BlockStart | CallFragment | ToolCall | Arguments | Annotation | Choice | End
)
