"""Pairs tool calls with their results. Every back end refuses one without the other."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain

from gateway.apis.attachments import note
from gateway.apis.base import BackendRequest
from gateway.apis.content import Content, Piece
from gateway.conversation.blocks import Block


class Pairing:
    """Takes the calls of an assistant's turn, and then the results in the turns that follow."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, str]] = []  # the client's id of each, and the back end's
        self._results: defaultdict[str | None, deque[Block]] = defaultdict(deque)  # by id, which may repeat

    def add_results(self, blocks: Iterable[Block], content: Content) -> list[Piece]:
        """Keeps the results among a user's blocks, and returns what the others say."""
        pieces: list[Piece] = []
        for block in blocks:
            if block.type == "tool_result":
                self._results[block.tool_use_id].append(block)
            else:
                pieces += content.of_block(block)
        return pieces

    def take_pairs(self) -> Iterator[tuple[str, Block | None]]:
        """The back end's id of each call, in the calls' order, with its result."""
        calls, self.calls = self.calls, []
        for id, call_id in calls:
            waiting = self._results.get(id)
            yield call_id, waiting.popleft() if waiting else None

    def take_strays(self, content: Content) -> list[Piece]:
        """The results that are left, as a user would tell of them."""
        pieces: list[Piece] = []
        for stray in chain.from_iterable(self._results.values()):
            pieces += ["[Result of an earlier tool call]", *content.of_result(stray)]
        self._results.clear()
        return pieces


def missing_result(sent: BackendRequest) -> str:
    return note(sent, "tool_result", "The result", "the client sent none")
