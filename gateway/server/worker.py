"""gunicorn's gevent worker, with a shutdown that tells clients the truth."""

import contextlib
import resource
import sys
import time
from collections.abc import Iterator
from typing import Any

import gevent
from gunicorn.workers.ggevent import GeventWorker

from gateway.errors import SettingsError

_BOOT_FAILED = 3  # the exit status at which gunicorn's master gives up
_IDLE_GRACE = 0.5  # seconds for a request that is already on its way
_LAST_WORDS = 2  # seconds for error events to reach clients


class Worker(GeventWorker):  # type: ignore[misc]
    """On SIGTERM: not ready, idle connections closed, and after a grace an error for whatever still runs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._idle: set[Any] = set()
        self._connections: set[Any] = set()

    @property
    def gateways(self) -> list[Any]:
        from gateway import Gateway

        extensions = getattr(self.wsgi, "extensions", {})
        return [extension for extension in extensions.values() if isinstance(extension, Gateway)]

    def init_process(self) -> None:
        # A stream takes two sockets; the usual limit of 1024 would allow 500.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536) if most > 0 else 10_240, most))
        # While a thread computes, the loop waits this long for the GIL after each system call.
        sys.setswitchinterval(0.0005)
        try:
            super().init_process()
        except SettingsError as error:
            print(f"The gateway cannot start.\n{error}", file=sys.stderr)
            sys.exit(_BOOT_FAILED)

    def run(self) -> None:
        gevent.spawn(self._drain_when_told)
        super().run()
        for gateway in self.gateways:
            gateway.close()

    def handle_exit(self, sig: int, frame: Any) -> None:
        super().handle_exit(sig, frame)
        if self.booted:
            for gateway in self.gateways:
                gateway.services.draining = True

    def handle(self, listener: Any, client: Any, addr: Any) -> None:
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
        """gunicorn waits for a connection's next request inside this."""
        self._idle.add(current := gevent.getcurrent())
        try:
            with super().timeout_ctx(), contextlib.suppress(gevent.GreenletExit):
                yield
        finally:
            self._idle.discard(current)

    def _drain_when_told(self) -> None:
        while self.alive:
            gevent.sleep(0.25)
        gateways = self.gateways
        deadline = time.monotonic() + max(
            (gateway.settings.shutdown_grace for gateway in gateways), default=0
        )
        while True:
            gevent.sleep(_IDLE_GRACE)
            for greenlet in list(self._idle):
                if greenlet in self._idle:
                    greenlet.kill()
            if time.monotonic() + _IDLE_GRACE >= deadline:
                break
        for gateway in gateways:
            gateway.services.cut_off()
        gevent.sleep(_LAST_WORDS)
        gevent.killall(list(self._connections), block=False)  # their records are written as they unwind
