"""One call to one back end, from sending the request to the end of its answer."""

import contextlib
import time

from gateway import jsontext
from gateway.backends.call import Call
from gateway.errors import BackendComplaint, BackendFailed, BackendSilent
from gateway.relay.draft import Draft
from gateway.relay.line import Line, Step
from gateway.relay.visit import Visit
from gateway.translate.reader import Reader
from gateway.translate.terms import ReplyTerms, Request

_LINGER = 0.05  # seconds


class Attempt:
    def __init__(self, visit: Visit, request: Request, model: str, draft: Draft, line: Line) -> None:
        self.draft, self.target = draft, draft.target
        self.reader: Reader | None = None
        self.first_token_ms: int | None = None
        self.delivered = False  # whether the client has any of its content
        self._visit, self._request, self._model, self._line = visit, request, model, line
        site, path = self.target.endpoint.site, draft.plan.path
        self._backend = site.backend
        self.call = Call(self.target.endpoint, site.url_from_root(path) if path else site.chat_url)

    def run(self) -> Step[bytes]:
        """Sends content on as it comes, and returns the reply's last bytes."""
        with self.target.endpoint, contextlib.closing(self.call):
            try:
                deadline = time.monotonic() + self._backend.timeouts.first_token
                yield from self._send(deadline)
                return (yield from self._read(deadline))
            except TimeoutError:
                what = "fell silent" if self.reader and self.reader.produced else "did not answer in time"
                raise BackendSilent(f"The back end {what}.") from None
            except (BackendComplaint, BackendFailed):
                if not self.delivered:
                    self.draft.check_encoding()
                raise
            finally:
                self._line.let_go()

    def unsent(self) -> bytes:
        """Content that arrived together with a failure."""
        return self.reader.take() if self.reader and self.delivered else b""

    def _send(self, deadline: float) -> Step[None]:
        payload = self.draft.payload(jsontext.encode)
        self._visit.left_out, self._visit.masked = self.draft.plan.left_out, self.draft.masked
        yield from self._line.beside(lambda: self.call.send(payload), deadline)

    def _read(self, deadline: float) -> Step[bytes]:
        call, line, draft, silence = self.call, self._line, self.draft, self._backend.timeouts.silence
        reply = ReplyTerms(self._visit.id, self._model, draft.prompt_tokens, draft.unmask)
        reader = self.reader = self._request.reader(draft.plan, reply)
        while True:
            progress = (data := call.read()) and reader.feed(data) and reader.produced
            if progress and self.first_token_ms is None:
                self._note_first_token()
            if reader.done or call.ended:
                break
            if content := reader.take():
                self.delivered = True
                yield line.outgoing(content)
            now = time.monotonic()
            if progress:
                deadline = now + silence
            elif now >= deadline:
                if not reader.is_finished:
                    raise TimeoutError
                break
            if now >= line.ping_due:
                yield line.ping()
            line.wait(deadline, call.fileno)
        if not call.ended:  # the body's end follows [DONE] by a moment; only with it is the connection kept
            line.wait(time.monotonic() + _LINGER, call.fileno)
        last = reader.finish(cut=call.cut)
        if self.first_token_ms is None:
            self._note_first_token()
        return last

    def _note_first_token(self) -> None:
        self.first_token_ms = self._visit.elapsed_ms
        self._visit.answered_by = self.target.model.id, self._backend.name
