"""gunicorn's gevent worker, with a shutdown that tells clients the truth."""

import contextlib
import itertools
import resource
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gevent
import gevent.socket
from gunicorn.workers.ggevent import GeventWorker

from gateway.concurrency import cooperative
from gateway.errors import SettingsError
from gateway.server.master import refusal

if TYPE_CHECKING:
    from gateway.extension import Gateway

_LAST_WORDS = 2  # seconds for error events to reach clients
_LAST_RECORDS = 2  # seconds for the records of clients that did not read theirs
WINDING_UP = _LAST_WORDS + _LAST_RECORDS  # what gunicorn's graceful_timeout must leave after the grace

_BOOT_FAILED = 3  # the exit status at which gunicorn's master gives up
_IDLE_GRACE = 0.5  # seconds for a request that is already on its way
_TICK = 0.1
_TICKS_PER_SWEEP = 10


class _Client(gevent.socket.socket):
    __slots__ = ()

    def sendall(self, data: Any, flags: int = 0) -> None:
        """gevent first asks the kernel for its buffer's size: a second system call for every token."""
        if (sent := self.send(data, flags)) < len(data):
            super().sendall(memoryview(data)[sent:], flags)


class Worker(GeventWorker):  # type: ignore[misc]
    """On SIGTERM: not ready, idle connections closed, and after a grace an error for whatever still runs.

    SIGINT and SIGQUIT do the same without the grace.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gateways: list[Gateway] = []
        self._connections: set[Any] = set()  # the greenlet of each
        self._idle_since: dict[Any, float] = {}
        self._in_a_hurry = False

    @classmethod
    def check_config(cls, cfg: Any, log: Any) -> None:
        if cfg.preload_app and not cooperative():
            sys.exit(refusal("--preload: the app would load before gevent has patched. Leave it out."))

    def init_process(self) -> None:
        # A stream takes two sockets; the usual limit of 1024 would allow 500.
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = min(most, 65_536) if most > 0 else 10_240
        if 0 < allowed < wanted:
            with contextlib.suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
        # While a thread computes, the loop waits this long for the GIL after each system call.
        sys.setswitchinterval(0.0005)
        # gunicorn reads dozens of settings for each request, through a slow __getattr__.
        self.cfg.__dict__.update({name: setting.get() for name, setting in self.cfg.settings.items()})
        try:
            super().init_process()
        except SettingsError as error:
            print(refusal(error), file=sys.stderr)
            sys.exit(_BOOT_FAILED)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        from gateway.extension import mounted  # not in the master, where gevent has not patched

        self.gateways = list(mounted)

    def run(self) -> None:
        gevent.spawn(self._tend_connections)
        try:
            super().run()
        finally:
            for gateway in self.gateways:
                gateway.close()

    def handle_exit(self, sig: int, frame: Any) -> None:
        self.alive = False
        for gateway in self.gateways:
            gateway.services.draining = True

    def handle_quit(self, sig: int, frame: Any) -> None:
        if self.booted:
            self._in_a_hurry = True
            self.handle_exit(sig, frame)
        else:
            super().handle_quit(sig, frame)

    def handle(self, listener: Any, client: Any, addr: Any) -> None:
        if type(client) is gevent.socket.socket:  # not TLS
            client.__class__ = _Client
        self._connections.add(current := gevent.getcurrent())
        try:
            super().handle(listener, client, addr)
        finally:
            self._connections.discard(current)

    def handle_request(self, *args: Any) -> None:
        try:
            super().handle_request(*args)
        except TimeoutError:  # the client stopped reading
            raise StopIteration from None
        if not self.alive:
            raise StopIteration  # gunicorn's word for closing the connection

    @contextlib.contextmanager
    def timeout_ctx(self) -> Iterator[None]:
        """gunicorn waits for a connection's next request inside this. A sweep costs less than its timers."""
        self._idle_since[current := gevent.getcurrent()] = time.monotonic()
        try:
            yield
        except gevent.GreenletExit:
            pass
        finally:
            del self._idle_since[current]

    def _tend_connections(self) -> None:
        for tick in itertools.takewhile(lambda _: self.alive, itertools.count()):
            if tick % _TICKS_PER_SWEEP == 0:
                self._close_idle(before=time.monotonic() - self.cfg.keepalive)
            gevent.sleep(_TICK)
        began = time.monotonic()
        end = began + self.cfg.graceful_timeout - _LAST_RECORDS
        while self._connections and (now := time.monotonic()) < end:
            if self._in_a_hurry:
                end = min(end, now + _IDLE_GRACE)
            for gateway in self.gateways:
                if now >= min(began + gateway.settings.shutdown_grace, end - _LAST_WORDS):
                    gateway.services.cut_off()
            if now - began > _IDLE_GRACE:
                self._close_idle(before=now - _IDLE_GRACE)
            gevent.sleep(_TICK)
        gevent.killall(list(self._connections))  # their records are written as they unwind
        sys.exit(0)  # gevent raises this in run(), which would look only once a second

    def _close_idle(self, before: float) -> None:
        for connection in list(self._idle_since):
            # Looked up afresh: while one is being closed, the next may get a request.
            if self._idle_since.get(connection, before) < before:
                connection.kill()
