"""A Chat Completions request, and what of it goes on to the back end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway import jsontext
from gateway.errors import GatewayError
from gateway.translate import attachments
from gateway.translate.chat.reply import ChatReader
from gateway.translate.terms import Json, Plan, ReplyTerms, Terms

# Not everything: some back ends have fields that choose another model or price, or store the prompt.
_PASSED = frozenset(
    {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format", "stop"}
    | {"temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "logprobs", "top_logprobs"}
    | {"presence_penalty", "frequency_penalty", "repetition_penalty"}
    | {"reasoning_effort", "verbosity", "chat_template_kwargs"}
)
_MASKABLE_PARTS = ("text", "refusal", "thinking", "input_audio")


def error_body(error: GatewayError, generation_id: str) -> Json:
    code = "context_length_exceeded" if error.message.startswith("prompt is too long") else None
    details = {"message": error.message, "type": error.type, "param": None, "code": code}
    return {"error": details, "request_id": generation_id}


@dataclass
class ChatRequest:
    messages: list[Json]
    model: str | None = None
    max_tokens: int | None = None
    stream: bool = False
    choices: int = 1
    wants_usage: bool = False
    other_fields: Mapping[str, Any] = field(default_factory=dict)

    dialect = "chat"
    ping = b": ping\n\n"

    def conversation(self) -> tuple[bytes, bool]:
        first = next((message for message in self.messages if message["role"] == "user"), None)
        return jsontext.encode(first), not any(message["role"] == "assistant" for message in self.messages)

    def own_answer(self, generation_id: str, model: str) -> None:
        return None

    def plan(self, terms: Terms) -> Plan:
        plan = Plan(terms, {name: value for name, value in self.other_fields.items() if name in _PASSED})
        plan.left_out |= self.other_fields.keys() - _PASSED
        plan.body["messages"] = [
            message | {"content": [_part(plan, part) for part in message["content"]]}
            if isinstance(message.get("content"), list)
            else message
            for message in self.messages
        ]
        if self.choices > 1:
            plan.body["n"] = self.choices
        plan.complete(stream=self.stream)
        return plan

    def reader(self, plan: Plan, reply: ReplyTerms) -> ChatReader:
        return ChatReader(plan, reply, self.choices, stream=self.stream, wants_usage=self.wants_usage)

    def opening(self, generation_id: str, model: str) -> bytes:
        return b""

    def error_event(self, error: GatewayError, generation_id: str) -> bytes:
        return b"data: %b\n\n" % jsontext.encode(error_body(error, generation_id))


def _part(plan: Plan, part: Any) -> Any:
    piece: attachments.Piece
    match part:
        case {"image_url": {"url": str(url)} | str(url)}:
            piece = attachments.image(plan, part, url)
        case {"file": {"file_data": str(data)} as file} | ({"file_data": str(data)} as file):
            piece = attachments.pdf(plan, data.rpartition(",")[2], str(file.get("filename") or "") or None)
        case {"file": _}:  # an id would reach the files of the operator's own account
            piece = attachments.note(plan, "document", "A file", "stored files are not available")
        case {"video_url": {"url": str(url)}} | {"audio_url": {"url": str(url)}}:
            attachments.check_url(url)
            return part
        case {"type": str(kind)} if plan.terms.backend.mask and kind not in _MASKABLE_PARTS:
            piece = attachments.note(plan, kind[:64], "An attachment", "it cannot be masked")
        case _:
            return part
    return {"type": "text", "text": piece} if isinstance(piece, str) else piece
