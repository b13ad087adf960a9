"""Lets each stage of a request skip what it did for an earlier request of the same conversation.

The prefix cache hands out a conversation as a `CachedList`. A stage gets the same result from a plain list,
so code that builds another list needs no care. But later requests share the items: never change one in place.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")


class CachedList(list[T]):
    def __init__(self, items: Iterable[T], settled: int, results: dict[Hashable, Any]) -> None:
        super().__init__(items)
        self.settled = settled  # so many items, from the first on, belong to the cache
        self.results = results  # the latest of each stage

    def clear(self) -> None:
        super().clear()
        vars(self).clear()
        self.settled, self.results = 0, {}


def derived(source: Sequence[T], items: list[U], settled: int | None = None) -> list[U]:
    """A stage's output, of which so many items, or as many as in the source, were made from settled ones."""
    if not isinstance(source, CachedList):
        return items
    return CachedList(items, source.settled if settled is None else settled, source.results)


def resume(
    items: Sequence[T],
    stage: Hashable,
    state: S,
    advance: Callable[[S, int, int], S],
    *,
    given: object = None,
    first: int = 0,
    may_end: Callable[[int], bool] = lambda end: True,
) -> tuple[S, int]:
    """The state after the settled items, and the index of the first item that is left.

    `advance(state, start, end)` returns a new state, and may depend only on those items and on `given`.
    """
    if not isinstance(items, CachedList):
        return state, first
    end = next(filter(may_end, range(items.settled, first, -1)), first)
    start = first
    if kept := items.results.get(stage):
        was_given, done, reached = kept
        if was_given == given and len(done) <= end - first and items[first : first + len(done)] == done:
            state, start = reached, first + len(done)
    if start < end:
        state = advance(state, start, end)
        items.results[stage] = given, items[first:end], state
    return state, end


def recall(holder: object, stage: Hashable, given: object, compute: Callable[[], S]) -> S:
    """The result of `compute`, which may depend only on `given` and on what is settled in the holder."""
    if not isinstance(holder, CachedList):
        return compute()
    kept: tuple[object, S] | None = holder.results.get(stage)
    if not kept or kept[0] != given:
        kept = holder.results[stage] = given, compute()
    return kept[1]


def recall_list(holder: object, stage: Hashable, given: object, compute: Callable[[], list[U]]) -> list[U]:
    """Likewise, for a list that further stages work on."""
    if not isinstance(holder, CachedList):
        return compute()
    items, results = recall(holder, stage, given, lambda: (compute(), dict[Hashable, Any]()))
    return CachedList(items, len(items), results)
