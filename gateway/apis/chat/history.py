"""The system prompt and the turns as chat messages."""

from collections.abc import Iterable

from msgspec import Raw

from gateway import jsontext
from gateway.apis.attachments import Image, Pdf
from gateway.apis.chat import roles
from gateway.apis.chat.parts import as_part
from gateway.apis.content import GAP, Piece, as_user_text, content_of
from gateway.apis.history import History
from gateway.apis.tools import backend_id
from gateway.conversation import signature
from gateway.conversation.blocks import Block, Message, has_text
from gateway.jsontext import Json

# What Gemini's documentation says to send with a call that it did not make itself.
_UNSIGNED_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
NO_REASONING = " "  # some servers that demand reasoning take an empty string for none


class ChatHistory(History):
    def add_opening(self, system: str | list[Block] | None, instruction: str) -> None:
        """Once the turns are written."""
        text = jsontext.join([*self.content.system_texts(system), instruction], GAP)
        self.items[:0] = _system_messages(text, allowed=self._profile.system_messages != "none")

    def add_user(self, pieces: Iterable[Piece]) -> None:
        if content := content_of(pieces, as_part):
            self.items.append({"role": "user", "content": content})

    def finished(self) -> list[Json]:
        return list(roles.alternating(self.items)) if self._profile.alternate_roles else self.items

    def _add_client_turns(self, turns: Iterable[Message]) -> None:
        others: list[str | Raw | list[Piece]] = []  # a system turn's text, or a user turn's pieces
        for turn in turns:
            if turn.role == "system":
                others.append(jsontext.join(self.content.system_texts(turn.content), GAP))
            elif isinstance(turn.content, str):
                others.append([turn.content])
            elif pieces := self._keep_results(turn.content):
                others.append(pieces)
        self._add_results()
        for other in others:
            if isinstance(other, list):
                self.add_user(other)
            else:
                self.items += _system_messages(other, allowed=self._profile.system_messages == "anywhere")

    def _add_results(self) -> None:
        """One message for each call, in the calls' order; then one for what tool messages cannot hold."""
        rest: list[Piece] = []
        pairs, strays = self._take_results()
        for call_id, result in pairs:
            text = self._result_text(result, call_id, rest)
            self.items.append({"role": "tool", "tool_call_id": call_id, "content": text})
        rest += strays
        if rest:
            self.add_user(rest)

    def _result_text(self, result: Block | None, call_id: str, attached: list[Piece]) -> str | Raw:
        if result is None:
            return self._missing_result()
        content = result.content
        if not (result.is_error or result.status) and isinstance(content, Raw) and has_text(content):
            return content
        texts: list[str | Raw] = []
        for piece in self.content.of_result(result):
            if isinstance(piece, Image | Pdf):
                attached += [f"[Attached to the result of tool call {call_id}]", piece]
                texts.append("[An attachment follows in the next message.]")
            elif piece:
                texts.append(piece)
        return jsontext.join(texts, GAP) or "(no output)"

    def _add_assistant(self, turns: Iterable[Message]) -> None:
        texts: list[str | Raw] = []
        calls: list[Json] = []
        thoughts: list[Block] = []
        for turn in turns:
            if isinstance(turn.content, str):
                texts.append(turn.content)
                continue
            for block in turn.content:
                if block.type == "text":
                    texts.append(block.text or "")
                elif block.type == "tool_use":
                    calls.append(self._call(block))
                elif block.type == "thinking":
                    thoughts.append(block)
                else:
                    texts += map(self._assistant_text, self.content.of_block(block))
        message: Json = {"role": "assistant", "content": jsontext.join(texts, GAP)}
        if calls:
            message["tool_calls"] = calls
        elif not message["content"]:
            return
        if self._profile.reasoning_back != "none":
            self._return_reasoning(message, thoughts)
        self.items.append(message)

    def _assistant_text(self, piece: Piece) -> str | Raw:
        if isinstance(piece, str | Raw):
            return piece
        return self._not_in_an_answer()

    def _call(self, call: Block) -> Json:
        call_id = backend_id(call.id or "", self._profile)
        return {"id": call_id, "type": "function", "function": self._call_of(call, call_id)}

    def _return_reasoning(self, message: Json, thoughts: list[Block]) -> None:
        field, calls = self._profile.reasoning_back, message.get("tool_calls", [])
        if field in ("reasoning", "reasoning_content"):
            text = jsontext.join(map(signature.thought_of, thoughts), "")
            if self._profile.reasoning_demanded:
                message[field] = text or NO_REASONING
            elif text and calls:  # templates drop the reasoning of finished turns
                message[field] = text
            return
        states = [signature.read(thought.signature, self._profile.kind) for thought in thoughts]
        if details := [detail for state in states for detail in state.details]:
            message["reasoning_details"] = details
        if field == "thought_signature" and calls:
            extras = {id: extra for state in states for id, extra in state.calls.items()}
            for (id, _), call in zip(self._calls, calls, strict=True):
                if id in extras:
                    call["extra_content"] = extras[id]
            calls[0].setdefault("extra_content", _UNSIGNED_CALL)


def _system_messages(text: str | Raw, *, allowed: bool) -> list[Json]:
    if not text:
        return []
    return [
        {"role": "system", "content": text} if allowed else {"role": "user", "content": as_user_text(text)}
    ]
