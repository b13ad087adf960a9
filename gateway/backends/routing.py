"""The order in which to try the back ends of a model and of its fallbacks."""

import hashlib
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gateway.backends.catalogue import Catalogue
from gateway.backends.endpoint import Endpoint
from gateway.config import Model
from gateway.errors import Unavailable

_CONVERSATIONS_KEPT = 20_000
_FAILURES_BEFORE_MOVING = 3  # one request that a back end chokes on must not cost everyone their cache


@dataclass(frozen=True, slots=True)
class Conversation:
    key: bytes
    is_new: bool  # it has no earlier turn, so no back end has its prefix cached
    is_named: bool = False  # by the client; unnamed ones that start alike share a key


@dataclass(slots=True)
class Target:
    model: Model
    endpoint: Endpoint
    name: str  # the back end's own for the model
    window: int | None
    conversation: bytes = b""


class Router:
    """A conversation's home is found by hashing, so that all workers agree on it without talking.

    A new conversation whose home is busy goes to the least busy endpoint, and this worker remembers that.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._last_served: OrderedDict[bytes, Endpoint] = OrderedDict()
        self._lock = threading.Lock()

    def targets(
        self, models: Sequence[Model], conversation: Callable[[], Conversation], slack: int = 1
    ) -> list[Target]:
        """`slack` is how much busier than the least busy a home must be, for a conversation to avoid it."""
        catalogue, now = self._catalogue, time.monotonic()
        targets: list[Target] = []
        rests = []
        for model in models:
            serving = []
            for backend, name in model.backends.items():
                site = catalogue.sites[backend]
                if now < site.rests_until:
                    rests.append(site.rests_until - now)
                elif site.backend.enabled:
                    window = catalogue.window(model, backend)
                    serving += [Target(model, endpoint, name, window) for endpoint in site.endpoints]
            targets += self._ordered(serving, conversation(), slack, now) if len(serving) > 1 else serving
        if not targets:
            state = "unreachable" if rests else "disabled"
            raise Unavailable(
                f"No back end for {models[0].id} is available: each is {state}.",
                retry=bool(rests),
                headers={"retry-after": str(math.ceil(min(rests)))} if rests else None,
            )
        return targets

    def serving(self, target: Target) -> None:
        if target.conversation:
            with self._lock:
                self._last_served[target.conversation] = target.endpoint
                self._last_served.move_to_end(target.conversation)
                if len(self._last_served) > _CONVERSATIONS_KEPT:
                    self._last_served.popitem(last=False)

    def _ordered(
        self, targets: list[Target], conversation: Conversation, slack: int, now: float
    ) -> list[Target]:
        key = hashlib.sha256(targets[0].model.id.encode() + conversation.key).digest()
        last = self._last_served.get(key)
        is_free = conversation.is_new and not (last and conversation.is_named)
        too_many = 1 if is_free else _FAILURES_BEFORE_MOVING
        least = min(target.endpoint.in_flight for target in targets)

        def rank(target: Target) -> tuple[bool, int, bool, bytes]:
            endpoint = target.endpoint
            excess = (endpoint.in_flight - least) // slack if is_free else 0
            affinity = hashlib.sha256(endpoint.identity + key).digest()
            return endpoint.recent_failures(now) >= too_many, excess, endpoint is not last, affinity

        for target in targets:
            target.conversation = key
        return sorted(targets, key=rank)
