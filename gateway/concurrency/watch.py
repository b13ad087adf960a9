"""How one request waits, on a thread or on the event loop, while its client is watched."""

import contextlib
import math
import select
import socket
import ssl
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import gevent
from gevent.hub import Waiter

from gateway.concurrency import Task, cooperative, in_background, poll_now

_POLL_INTERVAL = 0.2  # seconds between looks at a client whose socket cannot be waited on
_MOST_IDLE_GREENLETS = 64
_PEER_CLOSED = getattr(select, "POLLRDHUP", 0) | select.POLLHUP | select.POLLERR
# A TLS client may say goodbye and leave TCP open. TLS 1.3 disguises that alert as a record of 19 bytes.
_TLS_ALERTS = b"\x15", b"\x17\x03\x03\x00\x13"


class Watch(ABC):
    """Waits for a wake-up, for a moment in time and for the client to leave, all at once.

    Any wait may end early; the caller looks at what has happened and waits again.
    """

    def __init__(self, client: socket.socket | None) -> None:
        self.client_left = False
        self._client = client

    @abstractmethod
    def start(self, task: Task[Any]) -> None:
        """Run a blocking call beside the request, which is woken when it ends."""

    @abstractmethod
    def wait(self, until: float) -> None: ...

    @abstractmethod
    def wake(self) -> None: ...

    def wake_on(self, fileno: int | None) -> bool:
        """Also end a wait when this socket, or with None no socket, is readable. Returns whether it will."""
        return False

    @abstractmethod
    def cancel(self) -> None:
        """Interrupt the started call, where that is possible."""

    def close(self) -> None:
        self.cancel()

    def look_at_client(self) -> None:
        if self._client and (events := poll_now(self._client.fileno(), select.POLLIN | _PEER_CLOSED)):
            self.client_left = bool(events & _PEER_CLOSED) or _has_ended(self._client)


def _has_ended(client: socket.socket) -> bool:
    # Beneath TLS and gevent, so that nothing is consumed and nothing blocks.
    plain = socket.SocketType(fileno=client.fileno())
    try:
        pending = plain.recv(5, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    finally:
        plain.detach()
    return not pending or (isinstance(client, ssl.SSLSocket) and pending.startswith(_TLS_ALERTS))


class _ThreadWatch(Watch):
    def __init__(self, client: socket.socket | None) -> None:
        super().__init__(client)
        self._woken = threading.Event()

    def start(self, task: Task[Any]) -> None:
        def run() -> None:
            task.run()
            self.wake()

        in_background(run)

    def wait(self, until: float) -> None:
        self._woken.wait(min(until - time.monotonic(), _POLL_INTERVAL))
        self._woken.clear()
        self.look_at_client()

    def wake(self) -> None:
        self._woken.set()

    def cancel(self) -> None:
        """A thread cannot be interrupted."""


class _PooledGreenlet:
    """Runs one task after another: a new greenlet for each would cost an mmap and page faults."""

    _idle: ClassVar[list["_PooledGreenlet"]] = []

    _job: tuple[Task[Any], Callable[[], None]]

    def __init__(self) -> None:
        self._waiter: Waiter[None] = Waiter()
        self._greenlet = gevent.spawn_raw(self._serve)

    @classmethod
    def running(cls, task: Task[Any], then: Callable[[], None]) -> "_PooledGreenlet":
        if cls._idle:
            pooled = cls._idle.pop()
            gevent.get_hub().loop.run_callback(pooled._waiter.switch, None)
        else:
            pooled = cls()
        pooled._job = task, then
        return pooled

    def interrupt(self, task: Task[Any]) -> None:
        if not task.done:
            gevent.get_hub().loop.run_callback(lambda: task.done or self._greenlet.throw())

    def _run_job(self) -> None:
        task, then = self._job
        del self._job  # an idle greenlet must keep no request alive
        task.run()
        then()

    def _serve(self) -> None:
        with contextlib.suppress(gevent.GreenletExit):
            self._run_job()
            while len(self._idle) < _MOST_IDLE_GREENLETS:
                self._idle.append(self)
                self._waiter.clear()
                self._waiter.get()
                self._run_job()


class _LoopWatch(Watch):
    """Keeps its watchers from one wait to the next, so that a token costs no new timer."""

    def __init__(self, client: socket.socket | None) -> None:
        super().__init__(client)
        self._loop = gevent.get_hub().loop
        self._waiter: Waiter[None] = Waiter()
        self._is_waiting = False
        self._started: tuple[_PooledGreenlet, Task[Any]] | None = None
        self._timer: Any = None
        self._timer_due = math.inf
        self._readable: Any = client and self._loop.io(client.fileno(), 1)
        self._must_poll = False
        self._other: Any = None  # the watcher of another socket

    def start(self, task: Task[Any]) -> None:
        self._started = _PooledGreenlet.running(task, self.wake), task

    def wait(self, until: float) -> None:
        if self._must_poll:
            self.look_at_client()
            until = min(until, time.monotonic() + _POLL_INTERVAL)
        elif self._readable and not self._readable.active:
            self._readable.start(self._on_readable)
        if self._other and not self._other.active:
            self._other.start(self._on_other)
        if until < self._timer_due:  # a later moment leaves the timer as it is: waking early is cheaper
            self._stop_timer()
            self._timer_due = until
            self._timer = self._loop.timer(max(until - time.monotonic(), 0.001))
            self._timer.start(self._on_timer, update=True)
        self._waiter.clear()
        self._is_waiting = True
        try:
            self._waiter.get()
        finally:
            self._is_waiting = False

    def wake(self) -> None:
        self._loop.run_callback(self._resume)

    def wake_on(self, fileno: int | None) -> bool:
        if self._other:
            self._other.close()
        self._other = None if fileno is None else self._loop.io(fileno, 1)
        return fileno is not None

    def cancel(self) -> None:
        if self._started:
            _PooledGreenlet.interrupt(*self._started)
        self._started = None

    def close(self) -> None:
        self.cancel()
        self._stop_timer()
        if self._readable:
            self._readable.close()
        self._readable = None

    def _resume(self) -> None:
        if self._is_waiting:
            self._waiter.switch(None)

    def _on_readable(self) -> None:
        # The socket stays readable until its bytes are read, and the loop must not spin meanwhile.
        self._readable.stop()
        self._must_poll = True
        self.look_at_client()
        self._resume()

    def _on_other(self) -> None:
        if self._is_waiting:
            self._waiter.switch(None)
        else:  # the request is busy with a slow client, and the loop must not spin meanwhile
            self._other.stop()

    def _on_timer(self) -> None:
        self._stop_timer()
        self._resume()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.close()
        self._timer, self._timer_due = None, math.inf


def new_watch(client: socket.socket | None) -> Watch:
    return _LoopWatch(client) if cooperative() else _ThreadWatch(client)
