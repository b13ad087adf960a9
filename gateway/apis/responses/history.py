"""The turns as input items."""

from collections.abc import Iterable

from msgspec import Raw

from gateway import jsontext
from gateway.apis.content import GAP, Piece, as_user_text, content_of
from gateway.apis.history import History
from gateway.apis.responses import reasoning
from gateway.apis.responses.parts import as_part
from gateway.apis.tools import backend_id
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Block, Message, has_text
from gateway.conversation.signature import thought_of
from gateway.jsontext import Json

LONGEST_CALL_ID = 64
PHASE = "phase"  # as in EncodeOptions.unsupported


class ResponsesHistory(History):
    def add_message(self, role: str, pieces: Iterable[Piece]) -> None:
        if content := content_of(pieces, as_part):
            self.items.append({"type": "message", "role": role, "content": content})

    def _add_client_turns(self, turns: Iterable[Message]) -> None:
        messages: list[tuple[str, list[Piece]]] = []
        for turn in turns:
            if turn.role == "system":
                messages.append(
                    self._system_turn(jsontext.join(self.content.system_texts(turn.content), GAP))
                )
            elif isinstance(turn.content, str):
                messages.append(("user", [turn.content]))
            elif pieces := self._keep_results(turn.content):
                messages.append(("user", pieces))
        self._add_results()
        for role, pieces in messages:
            self.add_message(role, pieces)

    def _system_turn(self, text: str | Raw) -> tuple[str, list[Piece]]:
        if not text or self._profile.system_messages == "anywhere":
            return "system", [text]
        return "user", [as_user_text(text)]

    def _add_results(self) -> None:
        pairs, strays = self._take_results()
        for call_id, result in pairs:
            self.items.append(
                {"type": "function_call_output", "call_id": call_id, "output": self._output(result)}
            )
        self.add_message("user", strays)

    def _output(self, result: Block | None) -> str | Raw | list[Json]:
        if result is None:
            return self._missing_result()
        is_plain = not (result.is_error or result.status)
        if is_plain and isinstance(result.content, Raw) and has_text(result.content):
            return result.content
        return content_of(self.content.of_result(result), as_part) or "(no output)"

    def _add_assistant(self, turns: Iterable[Message]) -> None:
        items: list[Json] = []
        for turn in turns:
            for block in turn.blocks():
                if block.type == "tool_use":
                    items.append(self._call(block))
                elif block.type == "thinking":
                    checkpoint()
                    item = reasoning.item_for(self._sent, block.signature, thought_of(block))
                    items += [item] if item else []
                elif text := block.text if block.type == "text" else self._assistant_text(block):
                    items.append({"type": "message", "role": "assistant", "content": text})
        while items and items[-1]["type"] == "reasoning":  # refused without the item that followed it
            items.pop()
        if PHASE not in self._sent.options.unsupported:
            # Other APIs have no field for it, but the order tells it: only the last word is the answer.
            for item in items:
                if item["type"] == "message":
                    item["phase"] = "final_answer" if item is items[-1] else "commentary"
        self.items += items

    def _assistant_text(self, block: Block) -> str | Raw:
        texts = [
            piece if isinstance(piece, str | Raw) else self._not_in_an_answer()
            for piece in self.content.of_block(block)
        ]
        return jsontext.join(texts, GAP)

    def _call(self, call: Block) -> Json:
        call_id = backend_id(call.id or "", self._profile, LONGEST_CALL_ID)
        return {"type": "function_call", "call_id": call_id} | self._call_of(call, call_id)
