"""The middle form's turns as the Messages API wants them.

Nothing that is written for a turn depends on later turns, so the back end's cache holds.
"""

import itertools
from collections.abc import Iterable, Sequence

from msgspec import Raw

from gateway import jsontext
from gateway.apis.attachments import note
from gateway.apis.base import BackendRequest
from gateway.apis.content import GAP, Content
from gateway.apis.messages import signatures
from gateway.apis.messages.call_ids import CallIds
from gateway.apis.messages.parts import blocks_of, text_block
from gateway.apis.pairing import Pairing, missing_result
from gateway.apis.tools import backend_name
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Block, Message, present
from gateway.conversation.signature import thought_of
from gateway.errors import InvalidRequest
from gateway.jsontext import Json


class TranslatedTurns:
    def __init__(self, sent: BackendRequest) -> None:
        self.messages: list[Json] = []
        self.content = Content(sent)
        self._sent, self._ids = sent, CallIds()
        self._pairing = Pairing()

    def write(self, turns: Sequence[Message]) -> None:
        for is_assistant, run in itertools.groupby(turns, lambda turn: turn.role == "assistant"):
            checkpoint()
            if is_assistant:
                self._add_assistant(run)
            else:
                self._add_user(run)
        self._add_user([])
        if not self.messages and not self._sent.unread_pdfs:
            raise InvalidRequest("messages: every turn is empty.")

    def add(self, role: str, blocks: list[Json]) -> None:
        if not blocks:
            return
        if not self.messages and role == "assistant":
            self.add("user", [text_block("(The conversation begins.)")])
        if self.messages and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += blocks
        else:
            self.messages.append({"role": role, "content": blocks})

    def _add_user(self, turns: Iterable[Message]) -> None:
        """Results come first, in the order of their calls."""
        others: list[Json] = []
        for turn in turns:
            if turn.role == "system":
                if text := jsontext.join(self.content.system_texts(turn.content), GAP):
                    others.append(text_block(jsontext.join(["<system>", text, "</system>"], "\n")))
                continue
            others += blocks_of(self._pairing.add_results(_blocks_in(turn), self.content))
        blocks = [self._result(result, call_id) for call_id, result in self._pairing.take_pairs()]
        blocks += blocks_of(self._pairing.take_strays(self.content))
        self.add("user", blocks + others)

    def _result(self, result: Block | None, call_id: str) -> Json:
        checkpoint()
        block: Json = {"type": "tool_result", "tool_use_id": call_id}
        if result is None:
            return block | {"content": missing_result(self._sent)}
        block["content"] = blocks_of(self.content.pieces(result.content)) or "(no output)"
        return block | {"is_error": True} if result.is_error else block

    def _add_assistant(self, turns: Iterable[Message]) -> None:
        blocks: list[Json] = []
        calls: list[Json] = []  # nothing may stand between a call and its result
        for block in itertools.chain.from_iterable(map(_blocks_in, turns)):
            checkpoint()
            if block.type == "tool_use":
                calls.append(self._call(block))
            elif block.type == "thinking":
                given = {"type": "thinking", "thinking": thought_of(block), "signature": block.signature}
                if thought := signatures.for_backend(self._sent, given):
                    blocks.append(thought)
            else:
                blocks += map(self._as_text, blocks_of(self.content.of_block(block)))
        if calls or any(block["type"] == "text" for block in blocks):
            self.add("assistant", blocks + calls)

    def _as_text(self, block: Json) -> Json:
        if block["type"] == "text":
            return block
        return text_block(note(self._sent, "image", "An attachment", "an assistant turn holds only text"))

    def _call(self, call: Block) -> Json:
        id = call.id or ""
        self._pairing.calls.append((id, call_id := self._ids.of_call(id)))
        arguments = call.input if present(call.input) else Raw(b"{}")
        return {"type": "tool_use", "id": call_id, "name": backend_name(call.name or ""), "input": arguments}


def _blocks_in(turn: Message) -> Sequence[Block]:
    return [Block("text", turn.content)] if isinstance(turn.content, str) else turn.content
