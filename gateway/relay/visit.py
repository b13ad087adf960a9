"""What is known about one HTTP request, for its headers, its log line and the metrics."""

import socket
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gateway.accounts import clock
from gateway.accounts.callers import Caller
from gateway.accounts.entries import Admission


@dataclass(slots=True)
class Visit:
    path: str
    client: socket.socket | None = None
    session: str | None = None  # the client's own name for its conversation
    size: int = 0  # of its body
    started_at: int = field(default_factory=clock.now)
    id: str = ""  # the generation id
    caller: Caller | None = None
    grant: Admission | None = None
    answered_by: tuple[str, str] | None = None  # model and back end
    left_out: Collection[str] = ()
    masked: Mapping[str, int] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # of back ends, in the gateway's own words
    reported: bool = False
    _began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.id = clock.new_generation_id(self.started_at)

    @property
    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self._began) * 1000)
