"""The rules over answers, each written once for every route, and the order in which they apply."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway.apis import APIS
from gateway.conversation.request import Request
from gateway.conversation.tools import is_callable
from gateway.conversation.usage import Usage
from gateway.relay.rules import tool_choice
from gateway.relay.rules.base import Rule, TextRule
from gateway.relay.rules.calls.assembly import ToolCalls
from gateway.relay.rules.calls.names import ToolNames
from gateway.relay.rules.calls.written import WrittenCalls
from gateway.relay.rules.cap import ClientCap
from gateway.relay.rules.omitted_thinking import OmitThinking
from gateway.relay.rules.prefill import EchoFilter
from gateway.relay.rules.restoring import Restore
from gateway.relay.rules.stops import BackendStops, StopSequences
from gateway.relay.rules.structured import StructuredOutput
from gateway.relay.rules.substance import Substance
from gateway.relay.rules.think_tags import ThinkTags
from gateway.relay.rules.unopened_thinking import UnopenedThinking

if TYPE_CHECKING:
    from gateway.relay.prompt import Prompt


def cap_to_enforce(request: Request, prompt: "Prompt") -> int | None:
    """The client's cap, if the back end was sent a higher one."""
    cap = request.max_tokens
    return cap if cap is not None and cap < (prompt.sent.options.max_tokens or 0) else None


def for_answer(
    request: Request, prompt: "Prompt", new_call_id: Callable[[], str], usage: Callable[[], Usage]
) -> list[Rule]:
    """`request` is the client's; `prompt` and `usage` are what the back end was sent, and reports."""
    sent, forced, ending = prompt.sent, tool_choice.forced(request), request.how_it_ends()
    names, profile = ToolNames(sent.tools), sent.options.backend.profile
    is_emulated = bool(forced) and not prompt.request.tools
    may_call = bool(request.tools) and not (request.tool_choice and request.tool_choice.type == "none")
    # Where an API has blocks or items, those of a back end that speaks it stay as they are.
    keeps_blocks = sent.passes_through and APIS[request.api].has_blocks
    if sent.passes_through and not all(map(is_callable, request.tools)):
        forced = {}  # a tool that the provider runs itself may satisfy the choice
    rules: list[Rule] = []
    if not keeps_blocks or request.output_schema:
        rules.append(ThinkTags())
    if not keeps_blocks and not ending.prefill:
        rules.append(UnopenedThinking(request, is_expected=profile.unopened_thinking))
    if sent.has_stop_sequences and not sent.passes_through:
        rules.append(BackendStops(is_stream=request.stream))
    if is_emulated:
        rules.append(tool_choice.EmulatedCall(forced))
    elif may_call and profile.text_calls and not keeps_blocks:
        rules.append(WrittenCalls(names))
    if (cap := cap_to_enforce(request, prompt)) is not None:
        rules.append(ClientCap(cap, usage))
    rules.append(ToolCalls(sent, names, new_call_id, may_stream=request.stream and not forced))
    if prompt.masking and prompt.masked:
        rules.append(Restore(prompt.masking, text_is_json=bool(request.output_schema)))
    if sent.echoed_prefill:
        rules.append(TextRule(EchoFilter(sent.echoed_prefill)))
    if request.stop_sequences and not (sent.has_stop_sequences and sent.passes_through):
        rules.append(StopSequences(request.stop_sequences))
    if request.tool_choice and request.tools:
        rules.append(
            tool_choice.EnforceChoice(request.tool_choice, {} if is_emulated or cap is not None else forced)
        )
    if request.output_schema:
        rules.append(StructuredOutput(request.output_schema, ending.prefill))
    may_stop = sent.has_stop_sequences and sent.passes_through  # its End may not say that one matched
    may_be_silent = ending.is_tool_result or bool(ending.prefill)
    rules.append(Substance(usage, may_be_silent=may_be_silent, may_stop=may_stop, may_call=may_call))
    if request.thinking and request.thinking.get("display") == "omitted" and not sent.passes_through:
        rules.append(OmitThinking())
    return rules
