"""Makes tool calls of fragments: once they are whole, or as they come if the tool asks for that."""

from collections.abc import Callable

from gateway.apis.base import BackendRequest
from gateway.concurrency.fairness import checkpoint
from gateway.conversation import signature
from gateway.conversation.events import (
    Arguments,
    BlockStart,
    CallFragment,
    End,
    Event,
    Signature,
    Text,
    Thinking,
    ToolCall,
)
from gateway.errors import BackendFailed
from gateway.relay.rules.call_fragments import CallAssembler, PartialCall


class ToolCalls:
    def __init__(self, sent: BackendRequest, new_id: Callable[[], str], *, may_stream: bool) -> None:
        self._tools, self._kind = sent.tools, sent.options.backend.profile.kind
        self._keeps_ids, self._new_id, self._may_stream = sent.passes_through, new_id, may_stream
        self._assembler = CallAssembler()
        self._ids: list[str] = []  # of the calls that have one so far
        self._used_ids: set[str] = set()
        self._written = 0
        self._streaming: PartialCall | None = None
        self._streamed_pieces = 0
        self._postponed: list[Event] = []  # what came while a call was streaming

    def feed(self, events: list[Event]) -> list[Event]:
        if not self._streaming and len(events) == 1 and isinstance(events[0], Text):
            return events
        ready: list[Event] = []
        for event in events:
            if isinstance(event, CallFragment):
                checkpoint()
                self._assembler.add(event)
            elif isinstance(event, BlockStart):
                ready += [*self._whole_calls(is_cut_off=False), event]
            elif isinstance(event, End):
                if not event.stop_sequence:
                    ready += self._whole_calls(is_cut_off=event.is_cut_off)
                if self._written and event.reason == "end_turn":
                    event.reason = "tool_use"
                return [*ready, event]
            elif self._streaming and isinstance(event, Text | Thinking | Signature):
                self._postponed.append(event)
            else:
                ready.append(event)
        return ready + self._streamed_calls() if self._may_stream and self._assembler.calls else ready

    def _streamed_calls(self) -> list[Event]:
        events = self._new_arguments()
        for call in self._assembler.calls[self._written :]:
            tool = self._tools.get(call.name)
            if not (tool and tool.eager_input_streaming and any(map(str.strip, call.pieces))):
                break
            if self._streaming and not self._streaming.is_complete():
                break
            events += self._open(call, None)
            self._streaming, self._streamed_pieces = call, 0
            events += self._new_arguments()
        return events

    def _new_arguments(self) -> list[Event]:
        if not self._streaming or self._streamed_pieces == len(self._streaming.pieces):
            return []
        pieces = self._streaming.pieces[self._streamed_pieces :]
        self._streamed_pieces += len(pieces)
        return [Arguments("".join(pieces))]

    def _whole_calls(self, *, is_cut_off: bool) -> list[Event]:
        if not (calls := self._assembler.calls):
            return []
        events, self._streaming = self._new_arguments(), None
        for call in calls[self._written :]:
            checkpoint()
            is_cut = is_cut_off and call is calls[-1]
            if call.name:
                # Blank arguments mean that there are none, unless the model was stopped before it wrote them.
                is_blank = call.is_json and not is_cut and not call.arguments.strip()
                events += self._open(call, "{}" if is_blank else call.arguments, is_blank)
            elif not is_cut:
                raise BackendFailed("The back end sent a tool call without a name.")
        postponed, self._postponed = self._postponed, []
        is_padding = all(isinstance(each, Text | Thinking) and each.text.isspace() for each in postponed)
        return events if is_padding else events + postponed

    def _open(self, call: PartialCall, arguments: str | None, is_blank: bool = False) -> list[Event]:
        events: list[Event] = []
        if states := self._identify_calls():  # the next turn needs them, and only a signature travels
            events.append(Signature(signature.sign(signature.OpaqueState(self._kind, calls=states))))
        tool = self._tools.get(call.name)
        name = (tool and tool.name) or call.name
        events.append(
            ToolCall(self._ids[self._written], name, arguments, call.is_json, call.native, is_blank)
        )
        self._written += 1
        return events

    def _identify_calls(self) -> dict[str, object]:
        """Give the new calls their ids. Returns the opaque state of those that have any."""
        states = {}
        for call in self._assembler.calls[len(self._ids) :]:
            # A client loses calls whose ids repeat.
            is_usable = self._keeps_ids and isinstance(call.id, str) and call.id not in self._used_ids
            self._ids.append(id := str(call.id) if is_usable else self._new_id())
            self._used_ids.add(id)
            if call.state:
                states[id] = call.state
        return states
