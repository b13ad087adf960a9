"""Decides who runs a request's server tools: its back end, the gateway, or nobody."""

import itertools
from collections.abc import Collection

from msgspec import Struct

from gateway.apis.base import Inbound
from gateway.conversation.events import Event
from gateway.conversation.request import Request
from gateway.errors import BACKEND_FAILURES
from gateway.relay import search_history
from gateway.relay.bill import Bill
from gateway.relay.intake import Resources
from gateway.relay.reply import COMMITTED, Reply, Step, at_once
from gateway.relay.rules import server_tools
from gateway.relay.turns import Turns
from gateway.relay.web_search import WebSearch, search_tool, with_searches_replayed
from gateway.search import SearchProvider


class Responder(Struct):
    _api: Inbound
    turns: Turns
    _provider: SearchProvider | None
    _reply: Reply
    _bill: Bill
    _resources: Resources
    declined: Collection[str] = ()

    def respond(self, request: Request) -> Step[list[Event]]:
        """Sends a stream's content on as it comes, and returns the events that are left."""
        if self._provider and (search_tool(request) or search_history.searches_in(request.messages)):
            return self._with_search(request, self._provider)
        return self._plainly(request)

    def _plainly(self, request: Request) -> Step[list[Event]]:
        if names := server_tools.out_of_reach(request, self.turns.targets[0].backend):
            self.declined = [f"tool:{name}" for name in names]
            return at_once(server_tools.decline(names))
        return self.turns.run(request)

    def _with_search(self, request: Request, provider: SearchProvider) -> Step[list[Event]]:
        with self._resources.computing():
            translated = self._api.translate(request)
        targets = self.turns.targets
        # A back end that has a search of its own keeps it, but could not read the results of ours.
        if not any(map(search_history.is_own, search_history.searches_in(translated.messages))):
            native = list(itertools.takewhile(lambda t: server_tools.runs_them(request, t.backend), targets))
            try:
                if native:
                    self.turns.targets = native
                    return (yield from self.turns.run(request))
            except BACKEND_FAILURES:
                if native == targets or self._reply.state is COMMITTED:
                    raise
                self.turns.targets = targets[len(native) :]
        if not (tool := search_tool(translated)):
            return (yield from self._plainly(with_searches_replayed(translated)))
        search = WebSearch(tool, provider, self.turns, self._reply, self._bill, self._resources)
        return (yield from search.run(translated))
