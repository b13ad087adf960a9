"""Gathers tool-call fragments into calls, whatever the back end does with indexes, ids and names."""

from dataclasses import dataclass, field
from typing import Any

from gateway import jsontext
from gateway.translate.chunks import Fragment


@dataclass(slots=True)
class Call:
    id: str | int | None = None  # the back end's
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Any = None

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_complete(self) -> bool:
        closed = next((piece.rstrip()[-1] for piece in reversed(self.pieces) if piece.strip()), "") == "}"
        return closed and jsontext.compact_object(self.arguments) is not None


class Calls:
    def __init__(self) -> None:
        self.all: list[Call] = []
        self._by_index: dict[int | None, Call] = {}
        self._by_id: dict[str | int | None, Call] = {}

    def add(self, fragment: Fragment, *, whole: bool) -> str:
        """Returns the text that the fragment adds."""
        name = (fragment.function and fragment.function.name) or ""
        arguments = fragment.function.argument_text() if fragment.function else ""
        call = None if whole else self._continued_by(fragment, name, arguments)
        if call is None:
            if not (fragment.id or name or arguments):
                return ""
            self.all.append(call := Call())
        self._by_index[fragment.index] = self._by_index[None] = call
        if fragment.id and not call.id:
            call.id, self._by_id[fragment.id] = fragment.id, call
        added = "" if name == call.name else name
        if added:  # late, repeated or in pieces
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.pieces.append(arguments)
        call.extra_content = fragment.extra_content or call.extra_content
        return added + arguments

    def _continued_by(self, fragment: Fragment, name: str, arguments: str) -> Call | None:
        call = self._by_index.get(fragment.index)
        if call is None:
            return None
        if fragment.id and call.id and fragment.id != call.id:
            if known := self._by_id.get(fragment.id):
                call = known
            else:  # a new call, unless this back end gives every fragment an id of its own
                goes_on = arguments and (not name or (name == call.name and arguments.lstrip()[:1] != "{"))
                return call if goes_on and not call.is_complete() else None
        starts_anew = name and (arguments.lstrip()[:1] == "{" or (name != call.name and call.name))
        return None if starts_anew and call.is_complete() else call
