"""Read one PDF in a child process, so that a hostile file can exhaust only that process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

# Run by its path: `-m` would import the gateway package, and Flask with it.
CHILD_SCRIPT = Path(__file__).with_name("child.py")
# All that the child inherits. Some builds of Python, such as Heroku's, cannot start without these.
INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME")
_PIECE = 2**20


@dataclass(frozen=True)
class PdfLimits:
    """What one file may cost, and what all of them together may cost one worker."""

    pages: int = 1_000
    characters: int = 2_000_000
    cpu_seconds: int = 20
    wall_seconds: float = 60
    memory_bytes: int = 80 * 2**20  # of a child's heap; the largest file that a request can carry is 24 MiB
    children: int = 2
    queue_seconds: float = 60
    cache_bytes: int = 16 * 2**20


class UnreadablePdf(ValueError):
    """No text could be had. The message is a short reason, such as "it is encrypted"."""


@dataclass(frozen=True)
class Reading:
    """What came of a file: its text, or the reason why there is none."""

    text: str = ""
    failure: str = ""


def read_in_child(data: str, limits: PdfLimits) -> Reading:
    """Read a base64 PDF. Raises UnreadablePdf only for a failure that may not be the file's fault."""
    try:
        status, output = _run_child(data, limits)
    except subprocess.TimeoutExpired:
        raise UnreadablePdf("it takes too long to read") from None  # perhaps only on a busy machine
    except OSError as error:
        raise UnreadablePdf("the PDF reader could not be started") from error
    if status == -signal.SIGKILL:  # how the kernel enforces its limits
        return Reading(failure="it is too large to read")
    if status != 0:
        raise UnreadablePdf("the PDF reader failed")
    return Reading(**json.loads(output))


def pieces(data: str) -> Iterator[bytes]:
    """A file's base64 as bytes, without a second copy of the whole."""
    for start in range(0, len(data), _PIECE):
        yield data[start : start + _PIECE].encode("ascii", "replace")


def _run_child(data: str, limits: PdfLimits) -> tuple[int, bytes]:
    environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with subprocess.Popen(
        [sys.executable, "-P", "-S", str(CHILD_SCRIPT), json.dumps(asdict(limits))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # pypdf's warnings quote the file, which must stay out of logs
        env=environment,
    ) as child:
        try:
            assert child.stdin
            with contextlib.suppress(BrokenPipeError):  # it has refused the file already
                for piece in pieces(data):
                    child.stdin.write(piece)
            output, _ = child.communicate(b"", timeout=limits.wall_seconds)
        except BaseException:  # a time-out, or the calling greenlet was killed
            child.kill()
            with contextlib.suppress(BrokenPipeError):
                child.communicate()  # gevent cannot close a pipe that it is still reading
            raise
    return child.returncode, output
