"""Writes calls as tool_use blocks: at the end, once they are known to parse, or eagerly as they come."""

from collections.abc import Sequence

from gateway import jsontext
from gateway.errors import BackendFailed
from gateway.translate.messages.calls import Call
from gateway.translate.messages.events import Blocks
from gateway.translate.messages.plan import MessagesPlan
from gateway.translate.messages.signature import State
from gateway.translate.terms import Filter, ReplyTerms


class ToolUses:
    def __init__(self, blocks: Blocks, state: State, plan: MessagesPlan, reply: ReplyTerms) -> None:
        self.written = 0
        self._blocks, self._state, self._plan, self._reply = blocks, state, plan, reply
        self._live: tuple[Call, Filter] | None = None
        self._live_pieces = 0

    def next_is_eager(self, calls: Sequence[Call]) -> bool:
        """Send what has come of the call that is going out; whether the next can start to."""
        self._send_live()
        if self.written == len(calls) or (self.written and self._plan.single_call):
            return False
        call = calls[self.written]
        tool = self._plan.tools.get(call.name)
        if not (tool and tool.eager_input_streaming and any(map(str.strip, call.pieces))):
            return False
        return self._live is None or self._live[0].is_complete()

    def start_next(self, calls: Sequence[Call]) -> None:
        call = calls[self.written]
        self._open(call, calls)
        self._live, self._live_pieces = (call, self._reply.restorer(json=True)), 0

    def finish(self, calls: Sequence[Call], cut: Call | None) -> None:
        """Write the rest. `cut` is the call that the model was not allowed to finish."""
        self._end_live()
        for call in calls[self.written :]:
            if not call.name:
                if call is cut:
                    return
                raise BackendFailed("The back end sent a tool call without a name.")
            restorer = self._reply.restorer(json=True)
            text = restorer.feed(call.arguments) + restorer.flush()
            arguments = jsontext.compact_object(text) if text.strip() or call is cut else "{}"
            self._open(call, calls)
            self._blocks.arguments(arguments or jsontext.encode({"_malformed_arguments": text}).decode())

    def _open(self, call: Call, calls: Sequence[Call]) -> None:
        self._end_live()
        if self._plan.terms.backend.profile.reasoning_back == "thought_signature":
            for number, later in enumerate(calls[self.written :], self.written):
                if later.extra_content:
                    self._state.calls[self._id(number)], later.extra_content = later.extra_content, None
        if self._state.details or self._state.calls:  # the next turn needs it, and only a signature travels
            self._blocks.ensure("thinking")
        tool = self._plan.tools.get(call.name)
        self._blocks.tool_use(self._id(self.written), (tool and tool.name) or call.name)
        self.written += 1

    def _id(self, number: int) -> str:
        return f"toolu_{self._reply.generation_id}_{number}"

    def _send_live(self) -> None:
        if self._live:
            call, restorer = self._live
            self._blocks.arguments(restorer.feed("".join(call.pieces[self._live_pieces :])))
            self._live_pieces = len(call.pieces)

    def _end_live(self) -> None:
        if self._live:
            self._send_live()
            self._blocks.arguments(self._live[1].flush())
            self._live = None
