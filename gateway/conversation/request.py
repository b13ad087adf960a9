"""A client's request, whichever API it came in."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Raw, Struct

from gateway.conversation.blocks import Block, Message, Tool

SAMPLING = ("temperature", "top_p", "top_k")


class ToolChoice(Struct):
    type: str = "auto"  # or `any`, `tool`, `none`
    name: str | None = None
    disable_parallel_tool_use: bool = False


class Original(Struct):
    """What the client sent, kept so that a back end of the same API can get it unchanged."""

    body: Any  # as that API's own package keeps it
    headers: Mapping[str, str] = {}
    untranslatable: frozenset[str] = frozenset()  # its fields that no other API has
    fields: Mapping[str, Raw] | None = None  # the body's, if they have been split already


class Ending(Struct, frozen=True):
    """What the model is to follow."""

    is_tool_result: bool = False
    prefill: str = ""


class Request(Struct):
    """While it has an `original`, the conversation may be missing: see `Inbound.translate`."""

    api: str
    messages: list[Message] = []
    system: str | list[Block] | None = None
    model: str | None = None
    max_tokens: int | None = None
    stream: bool = False
    choices: int = 1
    sampling: Mapping[str, float] = {}  # those of SAMPLING that are set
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
    ending: Ending | None = None  # set by an API that leaves the conversation in the original

    def how_it_ends(self) -> Ending:
        last = next((turn for turn in reversed(self.messages) if turn.role != "system"), None)
        if self.ending or not last:
            return self.ending or Ending()
        blocks = last.blocks()
        if last.role == "assistant":
            return Ending(prefill="".join(block.text or "" for block in blocks))
        return Ending(any(block.type == "tool_result" for block in blocks))

    def release(self) -> None:
        """Free the conversation, also in every copy that shares it, once it cannot be sent again."""
        self.messages.clear()
        if self.original:
            self.original.body = self.original.fields = None
        self.system = None


def sampling_of(fields: Mapping[str, Any]) -> dict[str, float]:
    return {name: fields[name] for name in SAMPLING if name in fields}
