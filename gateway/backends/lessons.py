"""What a back end has said that a model does not support, remembered for a while."""

import time
from collections.abc import Iterable

from gateway.backends.routing import Target

_REMEMBERED_FOR = 600  # seconds
_MOST_PER_MODEL = 32


class Lessons:
    def __init__(self) -> None:
        self._until: dict[tuple[str, str], dict[str, float]] = {}

    def refused(self, target: Target) -> set[str]:
        now = time.monotonic()
        return {name for name, until in self._until.get(_key(target), {}).items() if now < until}

    def learn(self, target: Target, refused: Iterable[str]) -> None:
        known = self._until.get(_key(target), {}) | dict.fromkeys(refused, time.monotonic() + _REMEMBERED_FOR)
        self._until[_key(target)] = dict(sorted(known.items(), key=lambda item: item[1])[-_MOST_PER_MODEL:])


def _key(target: Target) -> tuple[str, str]:
    return target.endpoint.site.backend.name, target.name
