"""Reads a back end's answer into Messages blocks, for streamed and unstreamed replies alike."""

import functools
import re

from gateway.errors import BackendFailed
from gateway.translate.chunks import Choice, Fragment
from gateway.translate.messages import forcing, signature
from gateway.translate.messages.calls import Call, Calls
from gateway.translate.messages.events import EventStream, WholeMessage
from gateway.translate.messages.plan import MessagesPlan
from gateway.translate.messages.text import Echo, Stops, ThinkTags
from gateway.translate.messages.tool_uses import ToolUses
from gateway.translate.reader import Reader
from gateway.translate.terms import AskAgain, ReplyTerms

_CUT_OFF = re.compile(r"length|max_(?:output_)?tokens|context_window")
_REFUSED = re.compile(r"content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|spii")


class MessagesReader(Reader):
    def __init__(self, plan: MessagesPlan, reply: ReplyTerms, *, stream: bool) -> None:
        super().__init__(plan, reply)
        self._plan = plan
        self._state = signature.State(self._profile.kind)
        sign = functools.partial(signature.sign, self._state)
        self._blocks = EventStream(sign) if stream else WholeMessage(sign, reply.generation_id, reply.model)
        self._stop_reason: str | None = None
        self._stop_sequence: str | None = None

        # What one read brings waits here, and leaves as one event.
        self._new_thoughts: list[str] = []
        self._new_text: list[str] = []

        self._blank_thought: str | None = ""  # None once there has been a visible one
        self._restored_thoughts = reply.restorer(json=False)

        self._think_tags = ThinkTags()
        self._stops = Stops(plan.stops) if plan.stops else None
        restorer = reply.unmask and reply.restorer(json=plan.text_is_json)
        self._filters = [
            each for each in (restorer, Echo(plan.echo) if plan.echo else None, self._stops) if each
        ]
        self._emulated_call: list[str] = []

        self._calls = Calls()
        self._tool_uses = ToolUses(self._blocks, self._state, plan, reply)
        self._may_stream_calls = stream and not (plan.forced or plan.forbids_calls)

    def take(self) -> bytes:
        self._write_new()
        if self._calls.all and self._may_stream_calls:
            while not self._stop_sequence and self._tool_uses.next_is_eager(self._calls.all):
                self._flush_filters()
                self._tool_uses.start_next(self._calls.all)
        return b"" if self._plan.forced else self._blocks.take()  # a forced call is verified first

    def _on_choices(self, choices: list[Choice], payload: bytes) -> None:
        choice = choices[0]
        if choice.finish_reason:
            self._on_finish(choice.finish_reason, choice)
        if delta := choice.delta or choice.message:
            thought, text = delta.read()
            if delta.reasoning_details and self._profile.reasoning_back == "reasoning_details":
                self._state.add_details(delta.reasoning_details)
            if thought:
                if self._new_text:
                    self._write_new()
                self.produced = True
                self._new_thoughts.append(thought)
            if text:
                self.produced = True
                self._new_text.append(text)
                if self._stops:  # at once, so that nothing after a match is read
                    self._write_new()
                if delta.refusal:
                    self._stop_reason = "refusal"
            if delta.tool_calls or delta.function_call:
                for fragment in delta.tool_calls or [Fragment(function=delta.function_call)]:
                    self._count_generated(self._calls.add(fragment, whole=choice.delta is None))

    def _on_finish(self, reason: str, choice: Choice) -> None:
        if _CUT_OFF.search(reason):
            self._stop_reason = "max_tokens"
        elif _REFUSED.search(reason):
            self._stop_reason = "refusal"
        if (matched := choice.stop_reason or choice.matched_stop) in self._plan.stops:
            self._stop_sequence = matched

    def _write_new(self) -> None:
        if self._new_thoughts:
            self._count_generated(thought := "".join(self._new_thoughts))
            self._new_thoughts.clear()
            self._write_thought(thought)
        if self._new_text:
            self._count_generated(text := "".join(self._new_text))
            self._new_text.clear()
            thought, text = self._think_tags.feed(text)
            if thought:
                self._write_thought(thought)
            if text:
                self._write_text(text)

    def _write_thought(self, text: str) -> None:
        if self._blank_thought is not None:  # an empty pair of tags makes no block
            text = self._blank_thought = self._blank_thought + text
            if not text.strip():
                return
            self._blank_thought = None
        # The back end would stop inside its reasoning too; in a whole reply, it has if it says so.
        may_have_stopped = self._stop_sequence or not (self._framing.is_whole or self._blocks.open)
        if "stop" in self._plan.body and may_have_stopped:
            raise AskAgain("native_stops", in_general=True)
        self._blocks.write("thinking", self._restored_thoughts.feed(text))

    def _write_text(self, text: str, *, last: bool = False) -> None:
        if self._plan.emulates_call:
            self._emulated_call.append(text)
            return
        for each in self._filters:
            text = each.feed(text) + each.flush() if last else each.feed(text)
        if self._stops and self._stops.matched:
            self._stop_sequence, self.done = self._stops.matched, True
        if self._blocks.open != "text" and (text or last):
            self._blocks.write("thinking", self._restored_thoughts.flush())
        self._blocks.write("text", text)

    def _flush_filters(self) -> None:
        thought, text = self._think_tags.flush()
        if thought:
            self._write_thought(thought)
        is_padding = self._calls.all and text.isspace()
        self._write_text("" if is_padding else text, last=True)
        self._blocks.write("thinking", self._restored_thoughts.flush())

    def _conclude(self) -> bytes:
        self._write_new()
        self._flush_filters()
        calls = self._forced_calls() if self._plan.forced else self._calls.all
        cut = calls[-1] if calls and self._stop_reason else None
        if self._stop_sequence:
            calls = []
        if calls and self._plan.forbids_calls:
            raise AskAgain("tool_choice")
        self._tool_uses.finish(calls[:1] if self._plan.single_call else calls, cut)
        usual = "tool_use" if self._tool_uses.written else "end_turn"
        stop_reason = "stop_sequence" if self._stop_sequence else self._stop_reason or usual
        return self._blocks.finish(stop_reason, self._stop_sequence, self.usage)

    def _forced_calls(self) -> list[Call]:
        choices = self._plan.forced
        if not self._plan.emulates_call:
            calls = [call for call in self._calls.all if call.name in choices]
            if self._stop_reason == "refusal" or (calls and self._stop_reason):
                return calls
            if calls and all(forcing.is_usable(choices[call.name], call.arguments) for call in calls):
                return calls
            raise AskAgain("tool_choice")
        text = "".join(self._emulated_call)
        if call := forcing.read_call(choices, text):
            return [Call(name=call[0], pieces=[call[1]])]
        if self._stop_reason == "refusal":
            return []
        if self._stop_reason and text.lstrip().startswith("{"):  # cut off by max_tokens
            return [Call(name=next(iter(choices)), pieces=[text])] if len(choices) == 1 else []
        raise BackendFailed("The model did not make the tool call that tool_choice requires.")
