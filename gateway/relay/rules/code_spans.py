"""Follows Markdown's code fences and backticks, inside which a marker is only being shown."""

import re

from gateway.concurrency.fairness import checkpoint

_MARK = re.compile(r"\n[ \t]{0,16}(`+|~{3,})|(`+)|\n")
_UNSETTLED = " \t\n`~"  # the next piece may make these part of a longer mark
_LONGEST_MARK = 64
_MOST_PIECES = 512


class CodeSpans:
    """Most answers never ask, so the text is read only when one does, or much has gathered."""

    def __init__(self) -> None:
        self._unread = ["\n"]
        self._opening = ""  # of the fence or span that is open
        self._is_on_its_line = False

    def feed(self, text: str) -> None:
        self._unread.append(text)
        if len(self._unread) > _MOST_PIECES:
            text = "".join(self._unread)
            settled = max(len(text.rstrip(_UNSETTLED)), len(text) - _LONGEST_MARK)
            self._read(text[:settled])
            self._unread = [text[settled:]]

    def is_inside(self) -> bool:
        """Whether a marker that comes next stands in code."""
        self._read("".join(self._unread))
        self._unread = []
        return bool(self._opening)

    def _read(self, text: str) -> None:
        for mark in _MARK.finditer(text):
            checkpoint()
            if not mark[2]:
                self._is_on_its_line = False
                self._opening = self._opening if len(self._opening) >= 3 else ""
            if not (run := mark[1] or mark[2]):
                continue
            if not self._opening:
                self._opening, self._is_on_its_line = run, True
            elif run == self._opening if self._is_on_its_line else mark[1] and run.startswith(self._opening):
                self._opening = ""
