"""A client's request, whichever API it came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from gateway.conversation.blocks import Block, Message, Tool


@dataclass(slots=True)
class ToolChoice:
    type: str = "auto"  # or `any`, `tool`, `none`
    name: str | None = None
    disable_parallel_tool_use: bool = False


@dataclass(slots=True)
class Original:
    """What the client sent, kept so that a back end of the same API can get it unchanged."""

    body: Any  # as that API's own package keeps it
    headers: Mapping[str, str] = field(default_factory=dict)
    untranslatable: frozenset[str] = frozenset()  # its fields that no other API has


@dataclass(slots=True)
class Request:
    """While it has an `original`, the conversation may be missing: see `Inbound.translate`."""

    api: str
    messages: list[Message] = field(default_factory=list)
    system: str | list[Block] | None = None
    model: str | None = None
    max_tokens: int | None = None
    stream: bool = False
    choices: int = 1
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice | None = None
    thinking: Mapping[str, Any] | None = None
    effort: str | None = None
    output_schema: Raw | None = None
    caches_all: bool = False  # as `cache_control` on the last block would
    user: str | None = None  # the end user, by the client's word
    left_out: frozenset[str] = frozenset()  # fields of the client's that this form cannot hold
    original: Original | None = None

    def release(self) -> None:
        """Free the conversation, also in every copy that shares it, once it cannot be sent again."""
        self.messages.clear()
        if self.original:
            self.original.body = None
        self.system = None
