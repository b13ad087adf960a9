"""The middle form's turns as the Messages API wants them."""

import itertools
from collections.abc import Iterable

from msgspec import Raw

from gateway import jsontext
from gateway.apis.content import GAP, as_user_text
from gateway.apis.history import History
from gateway.apis.messages import signatures
from gateway.apis.messages.call_ids import new_id
from gateway.apis.messages.parts import blocks_of, text_block
from gateway.apis.tools import backend_name
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Block, Message, present
from gateway.conversation.signature import thought_of
from gateway.jsontext import Json


class MessagesHistory(History):
    def add(self, role: str, blocks: list[Json]) -> None:
        if not blocks:
            return
        if not self.items and role == "assistant":
            self.add("user", [text_block("(The conversation begins.)")])
        if self.items and self.items[-1]["role"] == role:
            blocks = self.items.pop()["content"] + blocks
        self.items.append({"role": role, "content": blocks})

    def _add_client_turns(self, turns: Iterable[Message]) -> None:
        """Results come first, in the order of their calls."""
        others: list[Json] = []
        for turn in turns:
            if turn.role == "system":
                if text := jsontext.join(self.content.system_texts(turn.content), GAP):
                    others.append(text_block(as_user_text(text)))
                continue
            others += blocks_of(self._keep_results(turn.blocks()))
        pairs, strays = self._take_results()
        blocks = [self._result(result, call_id) for call_id, result in pairs] + blocks_of(strays)
        self.add("user", blocks + others)

    def _result(self, result: Block | None, call_id: str) -> Json:
        checkpoint()
        block: Json = {"type": "tool_result", "tool_use_id": call_id}
        if result is None:
            return block | {"content": self._missing_result()}
        block["content"] = blocks_of(self.content.pieces(result.content)) or "(no output)"
        return block | {"is_error": True} if result.is_error else block

    def _add_assistant(self, turns: Iterable[Message]) -> None:
        blocks: list[Json] = []
        calls: list[Json] = []  # nothing may stand between a call and its result
        for block in itertools.chain.from_iterable(map(Message.blocks, turns)):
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
        return text_block(self._not_in_an_answer())

    def _call(self, call: Block) -> Json:
        id = call.id or ""
        self._calls.append((id, call_id := new_id(self._sent, id)))
        arguments = call.input if present(call.input) else Raw(b"{}")
        return {"type": "tool_use", "id": call_id, "name": backend_name(call.name or ""), "input": arguments}
