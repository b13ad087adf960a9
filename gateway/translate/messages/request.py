"""A Messages request, and its translation into a Chat Completions body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from gateway import jsontext
from gateway.errors import GatewayError, InvalidRequest
from gateway.translate.messages import events, forcing, json_schema, tools
from gateway.translate.messages.blocks import Block, Format, Message, OutputConfig, Tool
from gateway.translate.messages.history import History
from gateway.translate.messages.plan import MessagesPlan
from gateway.translate.messages.reply import MessagesReader
from gateway.translate.terms import OwnAnswer, ReplyTerms, Terms

_EFFORTS = {"low": "low", "medium": "medium"} | dict.fromkeys(("high", "max", "xhigh", "ultra"), "high")
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}
_CONTINUE = "Continue your last message from exactly where it stops. Write only the continuation."


@dataclass(slots=True)
class ToolChoice:
    type: str = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool = False


@dataclass
class MessagesRequest:
    messages: Sequence[Message]
    model: str | None = None
    max_tokens: int | None = None
    stream: bool = False
    system: str | list[Block] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    tool_choice: ToolChoice | None = None
    thinking: Mapping[str, Any] | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None  # output_config.format, as older SDKs send it

    dialect = "messages"
    ping = events.PING
    choices = 1

    def conversation(self) -> tuple[bytes, bool]:
        first = self.messages[0].content
        texts = [first] if isinstance(first, str) else [block.text or "" for block in first]
        return jsontext.encode(texts), not any(turn.role == "assistant" for turn in self.messages)

    def own_answer(self, generation_id: str, model: str) -> OwnAnswer | None:
        """A model that is told to use a tool that it lacks would invent the results."""
        if not (names := [str(tool.name or tool.type) for tool in self._tools_out_of_reach()]):
            return None
        listed = ", ".join(names)
        text = f"The {listed} tool is unavailable on this gateway. It was not run; there are no results."
        blocks = events.EventStream(str) if self.stream else events.WholeMessage(str, generation_id, model)
        blocks.write("text", text)
        return OwnAnswer(blocks.finish("end_turn", None, events.NO_USAGE), [f"tool:{name}" for name in names])

    def plan(self, terms: Terms) -> MessagesPlan:
        plan = MessagesPlan(terms)
        format = (self.output_config and self.output_config.format) or self.output_format
        history = History(plan)
        history.write(self.system, self.messages, self._plan_format(plan, format.schema) if format else "")
        for name in ("temperature", "top_p", "top_k"):
            if (value := getattr(self, name)) is not None:
                plan.body[name] = value
        if self.tools or self.tool_choice:
            self._plan_tools(plan, history)
        self._plan_thinking(plan)
        self._plan_stops(plan)
        # To hang up at a stop sequence, we must see the answer as it comes.
        stream = self.stream or bool(plan.stops and "stop" not in plan.body)
        if self.messages[-1].role == "assistant" and history.messages[-1]["role"] == "assistant":
            self._plan_prefill(plan, history, stream=stream)
        plan.body["messages"] = history.finished()
        plan.complete(stream=stream)
        return plan

    def reader(self, plan: MessagesPlan, reply: ReplyTerms) -> MessagesReader:
        return MessagesReader(plan, reply, stream=self.stream)

    def opening(self, generation_id: str, model: str) -> bytes:
        return events.message_start(generation_id, model)

    def error_event(self, error: GatewayError, generation_id: str) -> bytes:
        return events.event(events.error_body(error, generation_id))

    def _tools_out_of_reach(self) -> Sequence[Tool]:
        match self.tool_choice or ToolChoice():
            case ToolChoice(type="tool", name=name):
                return [tool for tool in self.tools if tool.name == name and not tools.is_callable(tool)]
            case ToolChoice(type="any") if not any(map(tools.is_callable, self.tools)):
                return self.tools
            case ToolChoice(type="auto") if all(map(tools.is_server_tool, self.tools)):
                return self.tools
        return ()

    def _plan_format(self, plan: MessagesPlan, schema: Raw) -> str:
        """Returns what the model must be told, where the back end cannot be given the schema."""
        profile = plan.terms.backend.profile
        plan.text_is_json = True
        if profile.response_format == "json_object":
            plan.body["response_format"] = {"type": "json_object"}
            return f"Answer with only JSON that fits this schema: {jsontext.compact(schema)}"
        schema = json_schema.fitted(schema, profile)
        described: dict[str, Any] = {"name": "answer", "schema": schema}
        if json_schema.can_be_strict(json_schema.parsed(schema)):
            described["strict"] = True
        plan.body["response_format"] = {"type": "json_schema", "json_schema": described}
        return ""

    def _plan_tools(self, plan: MessagesPlan, history: History) -> None:
        choice, body, profile = self.tool_choice or ToolChoice(), plan.body, plan.terms.backend.profile
        wanted = [*history.content.referenced_tools, choice.name or ""]
        if choice.type == "any" and all(tool.defer_loading for tool in self.tools):
            wanted += [tool.name or "" for tool in self.tools]
        sent = plan.tools = tools.offered(self.tools, wanted, plan)
        if choice.type == "any":
            plan.forced = sent
        elif choice.type == "tool" and self.tools:
            plan.forced = {name: tool for name, tool in sent.items() if tool.name == choice.name}
            if not plan.forced and not self._tools_out_of_reach():
                raise InvalidRequest(f"tool_choice.name: there is no tool named {choice.name!r} in tools.")
        ignores_choice = profile.forced_tool == "response_format" or "tool_choice" in plan.terms.refused
        plan.forbids_calls = choice.type == "none" and bool(sent)
        if not sent or (plan.forbids_calls and ignores_choice):
            return
        plan.single_call, plan.forces_tool = choice.disable_parallel_tool_use, bool(plan.forced)
        if plan.forced and ignores_choice:
            plan.emulates_call = True
            self._plan_format(plan, forcing.schema(plan.forced))
            history.add_user([forcing.instruction(plan.forced)])
            return
        if self.tool_choice:
            body["tool_choice"] = _CHOICES[choice.type]
        if choice.type == "tool" and plan.forced:
            if profile.forced_tool == "required":
                sent = dict(plan.forced)
            else:
                body["tool_choice"] = {"type": "function", "function": {"name": next(iter(plan.forced))}}
        body["tools"] = [tools.as_function(name, tool, profile) for name, tool in sent.items()]
        if plan.single_call:
            body["parallel_tool_calls"] = False

    def _plan_prefill(self, plan: MessagesPlan, history: History, *, stream: bool) -> None:
        profile, last = plan.terms.backend.profile, history.messages[-1]
        if profile.prefill == "continue_final_message":
            plan.body |= {"continue_final_message": True, "add_generation_prompt": False}
        elif profile.prefill == "prefix":
            last["prefix"] = True
        elif profile.prefill == "instruct":
            history.add_user([_CONTINUE])
        if profile.prefill_echoed == "always" or (profile.prefill_echoed == "unstreamed" and not stream):
            plan.echo = last["content"]
        plan.path = profile.prefill_path

    def _plan_thinking(self, plan: MessagesPlan) -> None:
        profile = plan.terms.backend.profile
        mode = self.thinking and self.thinking.get("type")
        asked = self.output_config and self.output_config.effort
        effort = _EFFORTS.get(str(asked).lower()) if asked else None
        if asked and not effort:
            plan.left_out.add("effort")
        if not effort and mode in ("enabled", "adaptive"):
            effort = "medium"
        if "tool_choice" in plan.body and plan.forced and profile.forced_tool == "without_thinking":
            if effort:
                plan.left_out.add("thinking")
            effort, mode = None, "disabled"
        if effort:
            plan.body["reasoning_effort"] = effort
        elif mode == "disabled":
            plan.body |= profile.thinking_off

    def _plan_stops(self, plan: MessagesPlan) -> None:
        if not self.stop_sequences or plan.emulates_call:
            return
        plan.stops = [stop for stop in dict.fromkeys(self.stop_sequences) if stop]
        backend = plan.terms.backend
        # A back end would also stop inside reasoning, tool calls and placeholders.
        only_text = not (plan.tools or backend.mask or "reasoning_effort" in plan.body)
        if (
            only_text
            and 0 < len(plan.stops) <= backend.profile.stop_limit
            and "native_stops" not in plan.terms.refused
        ):
            plan.body["stop"] = plan.stops
