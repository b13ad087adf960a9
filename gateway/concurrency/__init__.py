"""All that differs between gevent workers and threaded ones."""

import contextlib
import functools
import os
import select
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import gevent
import gevent.event
import gevent.monkey
import gevent.threadpool

T = TypeVar("T")

_THREADS = {"blocking": 5, "computing": 3}
_native_lock = gevent.monkey.get_original("_thread", "allocate_lock")
_native_poll = gevent.monkey.get_original("select", "poll")  # gevent's would yield to the event loop


def cooperative() -> bool:
    return bool(gevent.monkey.is_module_patched("socket"))


def new_event() -> gevent.event.Event | threading.Event:
    return gevent.event.Event() if cooperative() else threading.Event()


def quick_lock() -> threading.Lock:
    """For code that never waits while it holds the lock. gevent's own lock costs twenty times as much."""
    lock: threading.Lock = _native_lock()
    return lock


def poll_now(fileno: int, events: int = select.POLLIN) -> int:
    """Which of the events a socket has at this moment."""
    poll = _native_poll()
    poll.register(fileno, events)
    return sum(happened for _, happened in poll.poll(0))


def when_idle(longest: float) -> None:
    """Let all that is ready to run go first, for at most so many seconds."""
    if cooperative():
        with gevent.Timeout(longest, False):
            gevent.idle()


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Task(Generic[T]):
    """A call that another thread or greenlet makes, and what it returned or raised."""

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
        finally:
            del self._work  # it may hold a request's body
        self.done = True

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._value


def off_loop(work: Callable[[], T]) -> T:
    """Make a call that blocks outside gevent's knowledge, on a real thread."""
    return _on_thread(_threads("blocking", os.getpid()), work) if cooperative() else work()


def compute(work: Callable[[], T]) -> T:
    """Do long CPU work on a real thread."""
    return _on_thread(_threads("computing", os.getpid()), work) if cooperative() else work()


@functools.cache
def _threads(purpose: str, pid: int) -> gevent.threadpool.ThreadPool:
    """A pool for each purpose, apart from gevent's for DNS, so that none can starve another."""
    return gevent.threadpool.ThreadPool(_THREADS[purpose])


def _on_thread(pool: gevent.threadpool.ThreadPool, work: Callable[[], T]) -> T:
    task = Task(work)  # gevent would print an exception that reached its pool
    pool.apply(task.run)
    return task.result()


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
