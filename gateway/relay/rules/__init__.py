"""The rules over answers, each written once for every route, and the order in which they apply."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway.conversation.request import Request
from gateway.conversation.tools import is_callable
from gateway.relay.rules import tool_choice
from gateway.relay.rules.base import Rule, TextRule
from gateway.relay.rules.prefill import EchoFilter
from gateway.relay.rules.restoring import Restore
from gateway.relay.rules.stops import BackendStops, StopSequences
from gateway.relay.rules.think_tags import ThinkTags
from gateway.relay.rules.tool_calls import ToolCalls

if TYPE_CHECKING:
    from gateway.relay.prompt import Prompt


def for_answer(request: Request, prompt: "Prompt", new_call_id: Callable[[], str]) -> list[Rule]:
    """`request` is the client's, and `prompt` what the back end was sent for it."""
    sent, forced = prompt.sent, tool_choice.forced(request)
    is_emulated = bool(forced) and not prompt.request.tools
    if sent.passes_through and not all(map(is_callable, request.tools)):
        forced = {}  # a tool that the provider runs itself may satisfy the choice
    rules: list[Rule] = []
    if not sent.passes_through or request.output_schema:
        rules.append(ThinkTags())
    if sent.has_stop_sequences and not sent.passes_through:
        rules.append(BackendStops(is_stream=request.stream))
    if is_emulated:
        rules.append(tool_choice.EmulatedCall(forced))
    rules.append(ToolCalls(sent, new_call_id, may_stream=request.stream and not forced))
    if prompt.masking and prompt.masked:
        rules.append(Restore(prompt.masking, text_is_json=bool(request.output_schema)))
    if sent.echoed_prefill:
        rules.append(TextRule(EchoFilter(sent.echoed_prefill)))
    if request.stop_sequences and not (sent.has_stop_sequences and sent.passes_through):
        rules.append(StopSequences(request.stop_sequences))
    if request.tool_choice and request.tools:
        rules.append(tool_choice.EnforceChoice(request.tool_choice, {} if is_emulated else forced))
    return rules
