"""Arguments that go to the client as they come, with the repairs that need no taking back."""

import re

from gateway.relay.rules.base import UnusableAnswer
from gateway.relay.rules.calls.arguments import PLACEHOLDERS
from gateway.relay.rules.calls.fragments import PartialCall
from gateway.relay.rules.calls.values import ValueMender

_OPENING = re.compile(PLACEHOLDERS.pattern + r'(?=\{\s*+")')
_HEAD = 16  # characters by which a resend is known


def start_of(call: PartialCall) -> int | None:
    """Where its object begins, once that is sure. Arguments in any other form wait until they are whole."""
    opening = _OPENING.match("".join(piece[:64] for piece in call.pieces[:16])[:64])
    return opening.end() if opening else None


class ArgumentStream:
    def __init__(self, call: PartialCall, start: int, mender: ValueMender) -> None:
        self.call = call
        self._mender, self._to_skip = mender, start
        self._pieces_read = 0
        self._read: list[str] = []
        self._head = ""

    def take(self) -> str:
        written = []
        while self._pieces_read < len(self.call.pieces) and not self._mender.is_closed:
            piece = self.call.pieces[self._pieces_read]
            if len(self._head) > 1 and piece.startswith(self._head):
                break  # a resend or a nested object: only the end tells which
            piece, self._to_skip = piece[self._to_skip :], max(self._to_skip - len(piece), 0)
            written.append(self._mender.feed(piece))
            self._read.append(piece.removesuffix(self._mender.unread))
            self._head += piece[: _HEAD - len(self._head)]
            self._pieces_read += 1
        return "".join(written)

    def finish(self, arguments: str) -> str:
        """What the client still lacks of the call's final arguments."""
        read, arguments = "".join(self._read), arguments.lstrip()
        if not arguments.startswith(read):
            raise UnusableAnswer("The back end changed a tool call's arguments after it had sent them.")
        return self._mender.feed(arguments[len(read) :]) + self._mender.unread + self._mender.flush()
