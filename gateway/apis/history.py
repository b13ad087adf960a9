"""Writes a conversation for a back end. What is written for a turn depends on no later one.

So the back end's prefix cache holds, and ours can go on from where the last request ended.
"""

import copy
import itertools
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gateway import jsontext
from gateway.apis.attachments import note
from gateway.apis.base import BackendRequest, EncodeOptions, TurnNotes
from gateway.apis.content import Content, Piece
from gateway.apis.tools import backend_name
from gateway.cached_list import CachedList, derived, resume
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Block, Message, present
from gateway.errors import InvalidRequest
from gateway.jsontext import Json

# All that writing a turn may read of the options.
_OPTIONS = [name for name in EncodeOptions.__struct_fields__ if name not in ("max_tokens", "is_maskable")]


class _Written(NamedTuple):
    items: list[Any]
    notes: dict[str, Any]


def write_items(
    sent: BackendRequest,
    source: Sequence[Any],
    write: Callable[[list[Any], int, int], None],
    *,
    given: object = None,
    may_end: Callable[[int], bool] = lambda end: True,
) -> list[Any]:
    """The back end's items for all of the source. `write(items, start, end)` adds those for a part of it."""
    options = sent.options
    # The cache has not made room for the texts of attachments.
    if not isinstance(source, CachedList) or options.pdf_texts or options.image_texts:
        items: list[Any] = []
        write(items, 0, len(source))
        return items

    def continued(written: _Written, start: int, end: int) -> list[Any]:
        for name, value in written.notes.items():
            setattr(sent, name, copy.copy(value))
        write(items := list(written.items), start, end)
        return items

    def advance(written: _Written, start: int, end: int) -> _Written:
        return _Written(
            continued(written, start, end),
            {name: copy.copy(getattr(sent, name)) for name in TurnNotes.__struct_fields__},
        )

    given = (
        given,
        sent.path,
        sent.passes_through,
        set(sent.left_out),
        [getattr(options, name) for name in _OPTIONS],
    )
    written, at = resume(source, "items", _Written([], {}), advance, given=given, may_end=may_end)
    # The last settled item may have been merged with what follows it.
    return derived(source, continued(written, at, len(source)), max(len(written.items) - 1, 0))


class History(ABC):
    """For a request that is translated. Every back end refuses a call without its result, and the reverse."""

    def __init__(self, sent: BackendRequest) -> None:
        self.items: list[Json] = []
        self.content = Content(sent)
        self._sent, self._profile = sent, sent.options.backend.profile
        self._calls: list[tuple[str, str]] = []  # the client's id of each, and the back end's
        self._results: list[Block] = []

    def write(self, turns: Sequence[Message]) -> None:
        def starts_answer(at: int) -> bool:
            return turns[at].role == "assistant" != turns[at - 1].role

        self.items = write_items(
            self._sent,
            turns,
            lambda items, start, end: self._write(items, turns[start:end]),
            may_end=starts_answer,
        )
        if not self.items and not self._sent.unread_pdfs:
            raise InvalidRequest("messages: every turn is empty.")

    def _write(self, items: list[Json], turns: Sequence[Message]) -> None:
        self.items = items
        # Results must follow their calls directly, so each side's run of turns is taken as a whole.
        for is_assistant, run in itertools.groupby(turns, lambda turn: turn.role == "assistant"):
            checkpoint()
            if is_assistant:
                self._add_assistant(run)
            else:
                self._add_client_turns(run)
        if self._calls:
            self._add_client_turns(())

    @abstractmethod
    def _add_assistant(self, turns: Iterable[Message]) -> None:
        """Notes each call in `_calls`."""

    @abstractmethod
    def _add_client_turns(self, turns: Iterable[Message]) -> None:
        """Writes a result for each call, and then the rest of the turns."""

    def _keep_results(self, blocks: Iterable[Block]) -> list[Piece]:
        """Returns what the other blocks say."""
        pieces: list[Piece] = []
        for block in blocks:
            if block.type == "tool_result":
                self._results.append(block)
            else:
                pieces += self.content.of_block(block)
        return pieces

    def _take_results(self) -> tuple[Iterable[tuple[str, Block | None]], Iterable[Piece]]:
        """Each call's id at the back end, with its result; and the other results, as a user would tell."""
        calls, results, self._calls, self._results = self._calls, self._results, [], []
        if len(calls) == len(results) == 1 and calls[0][0] == results[0].tool_use_id:  # as in most turns
            return [(calls[0][1], results[0])], ()
        by_id: defaultdict[str | None, deque[Block]] = defaultdict(deque)  # an id may repeat
        for result in results:
            by_id[result.tool_use_id].append(result)
        pairs = [
            (call_id, waiting.popleft() if (waiting := by_id.get(id)) else None) for id, call_id in calls
        ]
        return pairs, self._told(itertools.chain.from_iterable(by_id.values()))

    def _told(self, strays: Iterable[Block]) -> Iterator[Piece]:
        for stray in strays:
            yield "[Result of an earlier tool call]"
            yield from self.content.of_result(stray)

    def _call_of(self, call: Block, call_id: str) -> Json:
        """Notes the call, and returns the fields that OpenAI's two APIs have for it."""
        checkpoint()
        self._calls.append((call.id or "", call_id))
        arguments = jsontext.compact(call.input) if present(call.input) else "{}"
        return {"name": backend_name(call.name or ""), "arguments": arguments}

    def _missing_result(self) -> str:
        return note(self._sent, "tool_result", "The result", "the client sent none")

    def _not_in_an_answer(self) -> str:
        return note(self._sent, "image", "An attachment", "an assistant turn holds only text")
