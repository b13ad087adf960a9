"""What the reader of an answer must know about how it was asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.translate.messages.blocks import Tool
from gateway.translate.terms import Plan


@dataclass(slots=True)
class MessagesPlan(Plan):
    tools: Mapping[str, Tool] = field(default_factory=dict)  # by the back end's name for each
    forced: Mapping[str, Tool] = field(default_factory=dict)  # one of these must be called
    emulates_call: bool = False  # the answer's text is that call
    forbids_calls: bool = False
    single_call: bool = False
    stops: Sequence[str] = ()
    text_is_json: bool = False
    echo: str = ""  # a prefill that the answer may start by repeating
