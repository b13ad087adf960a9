"""Runs the `web_search` server tool for any model that can call a function."""

import functools
import logging
from collections.abc import Sequence

from msgspec import Raw, json
from msgspec.structs import replace

from gateway import jsontext
from gateway.conversation.blocks import Message, Tool, TurnBlock
from gateway.conversation.events import Arguments, BlockStart, End, Event, Signature, Text, Thinking, ToolCall
from gateway.conversation.request import Request, ToolChoice
from gateway.conversation.tools import search_bound
from gateway.errors import BackendRateLimited, InvalidRequest, OutOfFunds, RateLimited
from gateway.jsontext import Json
from gateway.privacy import Masking
from gateway.relay import search_history
from gateway.relay.bill import Bill
from gateway.relay.intake import Resources
from gateway.relay.memory import COPIES
from gateway.relay.reply import Reply, Step
from gateway.relay.turns import Turns
from gateway.search import DomainFilter, SearchFailed, SearchProvider, SearchResult

_MOST_ROUNDS = 25  # then the client must ask to go on
_ROUNDS_PAST_MAX_USES = 2
_DESCRIPTION = Raw(b'"Search the web. The results are titles, addresses and excerpts of current pages."')
_PARAMETERS = Raw(b'{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}')

_BLOCK = json.Decoder(TurnBlock)

log = logging.getLogger("gateway")


def search_tool(request: Request) -> Tool | None:
    return next((tool for tool in request.tools if (tool.type or "").startswith("web_search_")), None)


def with_searches_replayed(request: Request) -> Request:
    """For a translated request."""
    return replace(request, messages=search_history.replayed(request.messages))


class _Transcript:
    """Keeps what the model says for the next round, and takes its searches and its end out of the events."""

    def __init__(self, search_name: str) -> None:
        self.blocks: list[TurnBlock] = []
        self.searches: list[ToolCall] = []
        self.client_calls: list[Event] = []  # they follow the searches' results
        self.end = End("end_turn")
        self._search_name = search_name

    def filter(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if isinstance(event, ToolCall) and event.name == self._search_name:
                self.searches.append(event)
            elif isinstance(event, ToolCall | Arguments):
                self.client_calls.append(event)
            elif isinstance(event, End):
                self.end = event
            else:
                self._record(event)
                passed.append(event)
        return passed

    def _record(self, event: Event) -> None:
        if isinstance(event, Text):
            block = self._open("text")
            block.text = (block.text or "") + event.text
        elif isinstance(event, Thinking):
            block = self._open("thinking")
            block.thinking = (block.thinking or "") + event.text
        elif isinstance(event, Signature):
            self._open("thinking").signature = event.value

    def _open(self, kind: str) -> TurnBlock:
        if not self.blocks or self.blocks[-1].type != kind or self.blocks[-1].signature:
            self.blocks.append(TurnBlock(kind, text="" if kind == "text" else None))
        return self.blocks[-1]


class WebSearch:
    """One request's rounds: the model asks, the provider answers, until the model gives its answer."""

    def __init__(
        self,
        tool: Tool,
        provider: SearchProvider,
        turns: Turns,
        reply: Reply,
        bill: Bill,
        resources: Resources,
    ) -> None:
        if tool.max_uses is not None and tool.max_uses < 1:
            raise InvalidRequest("web_search: max_uses must be at least 1.")
        self._tool, self._name = tool, tool.name or "web_search"
        self._domains = DomainFilter(tool.allowed_domains or (), tool.blocked_domains or ())
        self._provider, self._turns, self._reply = provider, turns, reply
        self._bill, self._resources = bill, resources
        self._uses_left = search_bound(tool.max_uses)
        self._refused_rounds = self._size = 0
        self._masking: Masking | None = None

    def run(self, request: Request) -> Step[list[Event]]:
        """`request` is translated. Returns the events that are left to send."""
        function = Tool(self._name, description=_DESCRIPTION, input_schema=_PARAMETERS)
        tools = [function if tool is self._tool else tool for tool in request.tools]
        request = with_searches_replayed(replace(request, tools=tools))
        unsent: list[Event] = []
        for round in range(_MOST_ROUNDS):
            self._reply.filter = (transcript := _Transcript(self._name)).filter
            try:
                unsent += transcript.filter((yield from self._turns.run(request, is_last=False)))
                self._reply.end_turn()
                if transcript.searches and not transcript.end.is_cut_off:
                    self._masking = self._masking or (yield from self._turns.masking_of(request))
                    unsent = yield from self._search_all(transcript, round, unsent)
            except (OutOfFunds, RateLimited) as error:
                if not round or isinstance(error, BackendRateLimited):
                    raise
                break  # what has been paid for is kept, and the client's next request gets the refusal
            finally:
                self._reply.filter = None
            if transcript.client_calls or not transcript.searches or transcript.end.is_cut_off:
                return [*unsent, *transcript.client_calls, transcript.end]
            if self._refused_rounds > _ROUNDS_PAST_MAX_USES:
                break
            if not (following := self._following(request, transcript)):
                return [*unsent, End("max_tokens")]
            request = following
        return [*unsent, End("pause_turn")]

    def _following(self, request: Request, transcript: _Transcript) -> Request | None:
        """The next round's request, unless the client's cap, which is for all rounds together, is used up."""
        cap = request.max_tokens and request.max_tokens - self._turns.last_usage.output_tokens
        if cap is not None and cap <= 0:
            return None
        said = search_history.replayed([Message(transcript.blocks, "assistant")])
        choice = request.tool_choice and ToolChoice(
            "auto", None, request.tool_choice.disable_parallel_tool_use
        )
        return replace(request, messages=[*request.messages, *said], max_tokens=cap, tool_choice=choice)

    def _search_all(self, transcript: _Transcript, round: int, unsent: list[Event]) -> Step[list[Event]]:
        self._bill.reserve_searches(min(len(transcript.searches), self._uses_left), self._provider.price)
        self._refused_rounds += not self._uses_left
        for search in transcript.searches:
            query = _query(search)
            call = search_history.call_block(round, search.id, self._name, {"query": query} if query else {})
            unsent = yield from self._add(call, transcript, unsent)
            result = search_history.result_block(call, (yield from self._search(query)))
            unsent = yield from self._add(result, transcript, unsent)
        return unsent

    def _add(self, block: Json, transcript: _Transcript, unsent: list[Event]) -> Step[list[Event]]:
        written = jsontext.encode(block)
        self._size += len(written)
        self._resources.hold("searches", self._size * COPIES)
        transcript.blocks.append(jsontext.decode(written, _BLOCK))
        unsent.append(BlockStart(block))
        if not self._reply.is_stream:
            return unsent
        self._reply.filter = None
        yield self._reply.send(unsent)
        self._reply.end_turn()
        return []

    def _search(self, query: str) -> Step[Sequence[SearchResult] | str]:
        """The results, or the code of an error."""
        if not self._uses_left:
            return "max_uses_exceeded"
        self._uses_left -= 1
        if not query:
            return "invalid_tool_input"
        assert self._masking
        with self._resources.computing():  # the provider is an outsider, whatever the back end is
            masked = self._masking.mask_text(query)
        try:
            results = yield from self._reply.run_beside(
                functools.partial(self._provider.search, masked, self._domains)
            )
        except SearchFailed as failure:
            if failure.code != "query_too_long":
                log.warning("A search failed. %s", failure)
            return failure.code
        self._bill.charge_search(self._provider.price)
        return results


def _query(call: ToolCall) -> str:
    try:
        arguments = jsontext.decode((call.arguments or "").encode(), jsontext.ANY)
    except jsontext.BadJson:
        return ""
    query = arguments.get("query") if isinstance(arguments, dict) else None
    return query.strip() if isinstance(query, str) else ""
