"""Settings of a worker's process: open files, thread switches and the allocator."""

import contextlib
import ctypes
import platform
import resource
import sys

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    _allow_more_files()
    _return_freed_memory()
    # While a thread computes, the event loop waits this long for the GIL after each system call.
    sys.setswitchinterval(0.0005)


def _allow_more_files() -> None:
    """A stream takes two sockets, so the usual limit of 1024 would allow 500."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(most, 65_536) if most > 0 else 10_240
    if 0 < allowed < wanted:
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def _return_freed_memory() -> None:
    """Once glibc has seen a large block freed, it keeps blocks of up to 32 MiB, in a heap for each thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 10 * 2**20)  # above a long history, whose blocks are worth reusing
        mallopt(_M_TRIM_THRESHOLD, 40 * 2**20)
        mallopt(_M_ARENA_MAX, 1)
