"""All that differs between gevent workers and threaded ones."""

import contextlib
import functools
import math
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import gevent
import gevent.event
import gevent.monkey
import gevent.threadpool

T = TypeVar("T")

_COMPUTING_THREADS = 3
_THREAD_POLL = 0.2  # seconds; a thread cannot wait for a socket and an event at once
_native_poll = gevent.monkey.get_original("select", "poll")  # gevent's would go round the loop


def cooperative() -> bool:
    return bool(gevent.monkey.is_module_patched("socket"))


def new_event() -> gevent.event.Event | threading.Event:
    return gevent.event.Event() if cooperative() else threading.Event()


def is_readable(fileno: int) -> bool:
    poll = _native_poll()
    poll.register(fileno, select.POLLIN)
    return bool(poll.poll(0))


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Outcome(Generic[T]):
    """A call, to be made elsewhere, and what it returned or raised."""

    __slots__ = ("_error", "_value", "_work", "done")

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._error: Exception | None = None
        self.done = False

    def run(self) -> None:
        try:
            self._value = self._work()
        except Exception as error:
            self._error = error
        self.done = True

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._value


def off_loop(work: Callable[[], T]) -> T:
    """Make a call that blocks outside gevent's knowledge, on a real thread."""
    return _on_thread(gevent.get_hub().threadpool, work) if cooperative() else work()


def compute(work: Callable[[], T]) -> T:
    """Do long CPU work on a real thread, in a pool of its own so that no database call queues behind it."""
    return _on_thread(_computing_threads(os.getpid()), work) if cooperative() else work()


@functools.cache
def _computing_threads(pid: int) -> gevent.threadpool.ThreadPool:
    return gevent.threadpool.ThreadPool(_COMPUTING_THREADS)


def _on_thread(pool: gevent.threadpool.ThreadPool, work: Callable[[], T]) -> T:
    outcome = Outcome(work)  # gevent would print an exception that reached its pool
    pool.apply(outcome.run)
    return outcome.result()


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise TimeoutError in a greenlet that waits too long. A thread cannot be interrupted."""
    if seconds is None or not cooperative():
        yield
        return
    with gevent.Timeout(seconds, False):
        yield
        return
    raise TimeoutError


class Watch:
    """Lets one request wait for its back end, for a moment in time and for its client to leave, at once.

    Any wait may end early; the caller looks at what has happened and waits again.
    """

    def __init__(self, client: socket.socket | None) -> None:
        self.client_left = False
        self._client = client

    def start(self, outcome: Outcome[Any]) -> None:
        """Run a blocking call beside the request, which is woken when it ends."""
        self._finished = finished = threading.Event()

        def run() -> None:
            outcome.run()
            finished.set()

        in_background(run)

    def wait(self, until: float, fileno: int | None = None) -> None:
        """Wait for a socket to be readable or, without one, for the started call."""
        seconds = min(max(until - time.monotonic(), 0), _THREAD_POLL)
        poll = select.poll()
        if fileno is None:
            self._finished.wait(seconds)
            seconds = 0
        else:
            poll.register(fileno, select.POLLIN)
        if self._client:
            poll.register(self._client, select.POLLIN)
        if any(ready != fileno for ready, _ in poll.poll(seconds * 1000)):
            self._look_at_client()

    def wake(self) -> None:
        """End the current wait soon."""

    def abandon(self) -> None:
        """Let go of the back end's socket and of the started call."""

    def close(self) -> None:
        self.abandon()

    def _look_at_client(self) -> None:
        assert self._client
        try:
            # Beneath TLS and gevent: only the end of the TCP stream matters, and nothing is consumed.
            plain = socket.SocketType(fileno=self._client.fileno())
            try:
                self.client_left = not plain.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            finally:
                plain.detach()
        except BlockingIOError:
            return
        except OSError:
            self.client_left = True
        self._client = None  # gone, or sending its next request: readable from now on either way


class _LoopWatch(Watch):
    """Waits on the event loop's own watchers: a token costs no queue, timer or second greenlet."""

    def __init__(self, client: socket.socket | None) -> None:
        super().__init__(client)
        self._hub = gevent.get_hub()
        self._waiter: Any = None
        self._task: Any = None
        self._backend: Any = None
        self._timer: Any = None
        self._timer_due = math.inf
        self._departure: Any = None
        if client:
            self._departure = self._hub.loop.io(client.fileno(), 1)
            self._departure.start(self._on_client)

    def start(self, outcome: Outcome[Any]) -> None:
        def run() -> None:
            with contextlib.suppress(gevent.GreenletExit):
                outcome.run()
                self.wake()

        self._task = gevent.spawn_raw(run)

    def wait(self, until: float, fileno: int | None = None) -> None:
        if until < self._timer_due:  # a later moment leaves the timer be: waking early is cheaper
            self._stop_timer()
            self._timer_due = until
            self._timer = self._hub.loop.timer(max(until - time.monotonic(), 0.001))
            self._timer.start(self._on_timer, update=True)
        if fileno is not None:
            if self._backend is None:
                self._backend = self._hub.loop.io(fileno, 1)
            if not self._backend.active:
                self._backend.start(self._on_backend)
        self._waiter = gevent.getcurrent()
        try:
            self._hub.switch()
        finally:
            self._waiter = None

    def wake(self) -> None:
        self._hub.loop.run_callback(self._resume)

    def abandon(self) -> None:
        if self._backend is not None:
            self._backend.close()
        if self._task is not None and not self._task.dead:
            gevent.kill(self._task)
        self._backend = self._task = None

    def close(self) -> None:
        self.abandon()
        self._stop_timer()
        if self._departure is not None:
            self._departure.close()
            self._departure = None

    def _resume(self) -> None:
        if self._waiter is not None:
            self._waiter.switch()

    def _on_backend(self) -> None:
        if self._waiter is None:  # busy with a slow client; the loop must not spin meanwhile
            self._backend.stop()
        else:
            self._waiter.switch()

    def _on_client(self) -> None:
        self._look_at_client()
        if self._client is None:
            self._departure.stop()
        self._resume()

    def _on_timer(self) -> None:
        self._stop_timer()
        self._resume()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.close()
        self._timer, self._timer_due = None, math.inf


def new_watch(client: socket.socket | None) -> Watch:
    return _LoopWatch(client) if cooperative() else Watch(client)
