"""Saves all that masking has learnt of a conversation, so that its next request can go on from there.

Pickling copies several times faster than `deepcopy`. The bytes never leave the worker's memory.
"""

import io
import pickle
from collections.abc import Sequence
from typing import Any

from gateway.concurrency.fairness import checkpoint


class _Saver(pickle.Pickler):
    places: dict[int, int]

    def persistent_id(self, value: Any) -> int | None:
        checkpoint()
        return self.places.get(id(value))


class _Loader(pickle.Unpickler):
    shared: Sequence[object]

    def persistent_load(self, place: int) -> object:
        return self.shared[place]


def save(state: object, shared: Sequence[object]) -> bytes:
    """The `shared` objects, which never change with a request, are left out."""
    saver = _Saver(saved := io.BytesIO())
    saver.places = {id(each): place for place, each in enumerate(shared)}
    saver.dump(state)
    return saved.getvalue()


def load(saved: bytes, shared: Sequence[object]) -> Any:
    loader = _Loader(io.BytesIO(saved))
    loader.shared = shared
    return loader.load()
