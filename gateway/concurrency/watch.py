"""How one request waits: on a thread, or on the event loop."""

import contextlib
import math
import select
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, ClassVar

import gevent

from gateway.concurrency import Outcome, cooperative, in_background

_THREAD_POLL = 0.2  # seconds; a thread cannot wait for a socket and an event at once
_IDLE_HELPERS = 64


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


class _Helper:
    """A greenlet for one blocking call after another: making one for each costs an mmap and a page fault."""

    _idle: ClassVar[list["_Helper"]] = []

    _job: tuple[Outcome[Any], Callable[[], None]]

    def __init__(self) -> None:
        self._greenlet = gevent.spawn_raw(self._serve)

    @classmethod
    def doing(cls, outcome: Outcome[Any], then: Callable[[], None]) -> "_Helper":
        if cls._idle:
            helper = cls._idle.pop()
            gevent.get_hub().loop.run_callback(helper._greenlet.switch)
        else:
            helper = cls()
        helper._job = outcome, then
        return helper

    def interrupt(self, outcome: Outcome[Any]) -> None:
        if not outcome.done:
            gevent.get_hub().loop.run_callback(lambda: outcome.done or self._greenlet.throw())

    def _do_job(self) -> None:
        outcome, then = self._job
        del self._job  # an idle helper must keep no request alive
        outcome.run()
        then()

    def _serve(self) -> None:
        with contextlib.suppress(gevent.GreenletExit):
            while True:
                self._do_job()
                if len(self._idle) >= _IDLE_HELPERS:
                    return
                self._idle.append(self)
                gevent.get_hub().switch()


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
        self._task = _Helper.doing(outcome, self.wake), outcome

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
        if self._task is not None:
            _Helper.interrupt(*self._task)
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
