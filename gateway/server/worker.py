"""gunicorn's gevent worker, with fair connections, a lossless reload and an orderly shutdown.

gunicorn documents custom workers, but not the methods that they override. This is the one file that does
so; tests/deploy/test_gunicorn.py says what it relies on.
"""

import contextlib
import functools
import itertools
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import gevent
from gevent.pool import Pool
from gevent.server import StreamServer
from gunicorn.sock import ssl_context
from gunicorn.workers.ggevent import GeventWorker

from gateway.concurrency import cooperative
from gateway.errors import SettingsError
from gateway.server import master, process
from gateway.server.connection import Connection, PlainConnection, TlsConnection

if TYPE_CHECKING:
    from gateway.web.state import AppState

_ERROR_SECONDS = 2  # for error events to reach clients
_RECORD_SECONDS = 2  # for the records of clients that did not read theirs
WINDING_UP = _ERROR_SECONDS + _RECORD_SECONDS  # what gunicorn's graceful_timeout must leave after the grace

_BOOT_FAILED = 3  # the exit status at which gunicorn's master gives up
_RETRY_SECONDS = 5  # between attempts to replace a worker
_HEAD_SECONDS = 10  # the least time for a TLS handshake, and the most that the kernel holds a silent client
_IDLE_GRACE = 0.5  # seconds for a request that is already on its way
_ACCEPTS_PER_PASS = 16  # with more, a burst would come in faster than its surplus is dropped
_TICK = 0.1
_TICKS_PER_SWEEP = 10


class Worker(GeventWorker):  # type: ignore[misc]
    """On SIGTERM: not ready, idle connections closed, and after a grace an error for whatever still runs.

    SIGINT and SIGQUIT do the same without the grace. After a reload, it accepts no more connections and
    exits when those that it has have ended.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gateways: list[AppState] = []
        self._connections: dict[Any, Connection] = {}  # by greenlet
        self._retiring = False
        self._in_a_hurry = False

    @classmethod
    def check_config(cls, cfg: Any, log: Any) -> None:
        if cfg.preload_app and not cooperative():
            sys.exit(master.refusal("--preload: the app would load before gevent has patched. Leave it out."))

    def init_process(self) -> None:
        process.tune()
        try:
            super().init_process()
        except Exception as error:
            if master.has_started() and not self.booted:  # status 3 would stop the healthy workers too
                self.log.error("A new worker cannot start, and will try again.\n%s", master.describe(error))
                time.sleep(_RETRY_SECONDS)
                sys.exit(1)
            if not isinstance(error, SettingsError):
                raise
            print(master.refusal(error), file=sys.stderr)
            sys.exit(_BOOT_FAILED)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        from gateway.extension import mounted  # not in the master, where gevent has not patched

        self.gateways = list(mounted)
        self.wsgi: Callable[..., Any] = functools.partial(self._call_app, self.wsgi)

    def run(self) -> None:
        # gunicorn reads some thirty settings for each request, each through three Python calls.
        self.cfg.__dict__.update({name: setting.get() for name, setting in self.cfg.settings.items()})
        self._tls = ssl_context(self.cfg) if self.cfg.is_ssl else None
        if self._tls:
            self._tls.sslsocket_class = TlsConnection
        servers = [self._listen(listener) for listener in self.sockets]
        try:
            self._serve_while(lambda: not master.is_replaced())
            for server in servers:
                server.close()
            self._retiring = True
            gevent.sleep(0)  # connections that were just accepted get to register
            self._serve_while(lambda: bool(self._connections))
            self._shut_down()
        finally:
            for gateway in self.gateways:
                gateway.close()

    def handle_exit(self, sig: int, frame: Any) -> None:
        self.alive = False
        for gateway in self.gateways:
            gateway.intake.is_draining = True

    def handle_quit(self, sig: int, frame: Any) -> None:
        if self.booted:
            self._in_a_hurry = True
            self.handle_exit(sig, frame)
        else:
            super().handle_quit(sig, frame)

    @contextlib.contextmanager
    def timeout_ctx(self) -> Iterator[None]:
        """gunicorn reads each request's head inside this. One sweep costs less than a timer for each."""
        client = self._connections[gevent.getcurrent()]
        client.begin_head(self.cfg.keepalive)
        try:
            yield
        except ConnectionError:
            pass  # gunicorn would raise it again in a way that leaves the buffers to the garbage collector
        finally:
            client.end_head()

    def handle_request(self, listener_name: Any, request: Any, client: Connection, address: Any) -> None:
        if self._retiring:
            request.force_close()
        try:
            super().handle_request(listener_name, request, client, address)
        except TimeoutError:  # the client stopped reading
            raise StopIteration from None  # gunicorn's way to close the connection
        except StopIteration:
            client.linger()
            raise
        try:
            client.finish_request(request.body.read)
        except Exception:  # a damaged body; the request has had its answer, and must not get a second
            client.linger()
            raise StopIteration from None

    def handle_error(self, request: Any, client: Connection, address: Any, error: BaseException) -> None:
        if not isinstance(error, gevent.GreenletExit):
            super().handle_error(request, client, address, error)
            client.linger()

    def _listen(self, listener: Any) -> StreamServer:
        listener.setblocking(True)
        with contextlib.suppress(AttributeError, OSError):  # only for TCP, on Linux
            # Until a client sends something, its connection stays in the kernel and costs us no memory.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, _HEAD_SECONDS)
        accept = functools.partial(self._accept, listener)
        server = StreamServer(listener, accept, spawn=Pool(self.cfg.worker_connections))
        server.max_accept = _ACCEPTS_PER_PASS if self.cfg.workers == 1 else 1  # leaves some for the others
        server.start()
        return server

    def _accept(self, listener: Any, accepted: Any, address: Any) -> None:
        try:
            if self._tls:
                client = self._tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
            else:
                client = PlainConnection(accepted.family, accepted.type, accepted.proto, accepted.detach())
            with contextlib.closing(client):
                self._connections[gevent.getcurrent()] = client
                if self._tls:
                    client.begin_head(max(self.cfg.keepalive, _HEAD_SECONDS))
                    client.do_handshake()
                    client.end_head()
                self.handle(listener, client, address)
        except OSError as error:
            self.log.debug("No connection with %s: %s", address, error)
        finally:
            self._connections.pop(gevent.getcurrent(), None)

    def _call_app(self, app: Callable[..., Any], environ: dict[str, Any], start_response: Any) -> Any:
        client = environ["gunicorn.socket"]

        def note_status(status: str, *rest: Any, **options: Any) -> Any:
            client.proven = is_post and status[0] == "2"
            return start_response(status, *rest, **options)

        is_post = environ["REQUEST_METHOD"] == "POST"
        return app(environ, note_status)

    def _serve_while(self, condition: Callable[[], bool]) -> None:
        for tick in itertools.takewhile(lambda _: self.alive and condition(), itertools.count()):
            if tick % _TICKS_PER_SWEEP == 0:
                self.notify()
                now = time.monotonic()
                for client in self._connections.values():
                    if client.deadline < now:
                        client.drop()
            gevent.sleep(_TICK)

    def _shut_down(self) -> None:
        began = time.monotonic()
        end = began + self.cfg.graceful_timeout - _RECORD_SECONDS
        while self._connections and (now := time.monotonic()) < end:
            self.notify()
            if self._in_a_hurry:
                end = min(end, now + _IDLE_GRACE)
            for gateway in self.gateways:
                if now >= min(began + gateway.settings.shutdown_grace, end - _ERROR_SECONDS):
                    gateway.intake.cut_off()
            for client in self._connections.values():
                if now - max(began, client.idle_since) > _IDLE_GRACE:
                    client.drop()
            gevent.sleep(_TICK)
        gevent.killall(list(self._connections))  # their records are written as they unwind
