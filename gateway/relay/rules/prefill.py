"""Drops a prefill that the back end repeats before continuing it."""


class EchoFilter:
    def __init__(self, prefill: str) -> None:
        self._prefill, self._seen = prefill, 0

    def feed(self, text: str) -> str:
        if not self._prefill:
            return text
        expected = self._prefill[self._seen : self._seen + len(text)]
        if not text.startswith(expected):
            return self.flush() + text
        self._seen += len(expected)
        if self._seen == len(self._prefill):
            self._prefill = ""
        return text[len(expected) :]

    def flush(self) -> str:
        held, self._prefill = self._prefill[: self._seen], ""
        return held
