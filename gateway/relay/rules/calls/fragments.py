"""Gathers tool-call fragments into calls, whatever the back end does with indexes, ids and names."""

import re
from dataclasses import dataclass, field
from typing import Any

from gateway.conversation.events import CallFragment
from gateway.relay.rules import model_json
from gateway.relay.rules.calls import arguments as call_arguments

_MARK = re.compile(r'\\.?|["{}]', re.DOTALL)


@dataclass(slots=True)
class PartialCall:
    id: str | int | None = None  # the back end's
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    is_json: bool = True
    state: Any = None
    native: Any = None
    index: int | None = None
    twin: "PartialCall | None" = None  # an earlier call, of which this one may be a repeat
    _scanned: int = 0
    _depth: int | None = None
    _in_string: bool = False
    _unfinished_escape: str = ""

    def arguments(self, *, is_cut_off: bool = False) -> str:
        return (
            call_arguments.read(self.pieces, is_cut_off=is_cut_off) if self.is_json else "".join(self.pieces)
        )

    def merge_into_twin(self, *, is_cut_off: bool) -> bool:
        """Whether it only repeated that call, or brought the arguments that that one lacked."""
        if not (twin := self.twin and (self.twin.twin or self.twin)):
            return False
        if self.index == twin.index or None in (self.index, twin.index):
            merged = call_arguments.read(twin.pieces + self.pieces, is_cut_off=is_cut_off)
            if self.is_json and model_json.is_object(merged):
                twin.pieces, twin.state = [merged], twin.state or self.state
                return True
        if self.pieces and self.arguments() == twin.arguments():
            return True
        self.twin = None
        return False

    def is_complete(self) -> bool:
        """Whether its object has closed. Each piece is looked at once, however often this is asked."""
        unread = self._unfinished_escape + "".join(self.pieces[self._scanned :])
        self._scanned, self._unfinished_escape = len(self.pieces), ""
        for mark in _MARK.findall(unread):
            if mark == '"':
                self._in_string = not self._in_string
            elif mark == "\\":
                self._unfinished_escape = mark
            elif mark in "{}" and not self._in_string:
                self._depth = (self._depth or 0) + (1 if mark == "{" else -1)
        return self._depth == 0


class CallAssembler:
    def __init__(self) -> None:
        self.calls: list[PartialCall] = []
        self._by_index: dict[int | None, PartialCall] = {}
        self._by_id: dict[str | int | None, PartialCall] = {}
        self._bare_name = ""  # of the last fragment, if it had no arguments

    def add(self, fragment: CallFragment) -> None:
        name, arguments = fragment.name, fragment.arguments
        # A name on its own may be a repeat or announce another call. Only what follows tells.
        announced, self._bare_name = name or self._bare_name, "" if arguments else name
        call = None if fragment.is_whole else self._continued_by(fragment, announced, arguments)
        if call is None:
            if not (fragment.id or name or arguments):
                return
            self.calls.append(
                call := PartialCall(index=fragment.index, twin=self._twin_of(fragment, announced))
            )
            name = name or (announced if fragment.index in self._by_index and not fragment.id else "")
        self._by_index[fragment.index] = self._by_index[None] = call
        if fragment.id and not call.id:
            call.id, self._by_id[fragment.id] = fragment.id, call
        if name and name != call.name:  # late, repeated or in pieces
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.pieces.append(arguments)
        call.state, call.native = fragment.state or call.state, fragment.native or call.native
        call.is_json &= fragment.is_json

    def _twin_of(self, fragment: CallFragment, name: str) -> PartialCall | None:
        """Calls that have ids of their own, or that all have none, may well be alike on purpose."""
        earlier = self._by_id.get(fragment.id) if fragment.id else self._by_index.get(fragment.index)
        return earlier if earlier and earlier.id and earlier.name == name else None

    def _continued_by(self, fragment: CallFragment, name: str, arguments: str) -> PartialCall | None:
        call = self._by_index.get(fragment.index)
        if call is None:
            return None
        opens = arguments.lstrip()[:1] == "{"
        named = fragment.name
        if fragment.id and call.id and fragment.id != call.id:
            if known := self._by_id.get(fragment.id):
                call = known
            else:  # a new call, unless this back end gives every fragment an id of its own
                goes_on = arguments and (not named or (named == call.name and not opens))
                return call if goes_on and not call.is_complete() else None
        if opens and call.pieces and _extends(arguments, call.pieces[-1]):
            return call
        if named and call.name and named != call.name:
            return None if call.pieces or fragment.index is None else call
        return None if name and opens and call.is_complete() else call


def _extends(arguments: str, last: str) -> bool:
    """Some servers send all the arguments so far in every fragment."""
    return len(arguments.rstrip()) > len(last) and arguments.startswith(last)
