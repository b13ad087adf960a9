"""One generation, from admission to its record, through as many attempts as it takes."""

import errno
import logging
import time

from gateway.accounts.quota import Unpriced
from gateway.backends.call import Unreachable
from gateway.backends.diagnosis import Diagnosis, diagnose
from gateway.backends.routing import Conversation, Target
from gateway.backends.unsupported import Unsupported
from gateway.config import Model
from gateway.errors import (
    BackendComplaint,
    BackendFailed,
    BackendSilent,
    ClientLeft,
    Forbidden,
    GatewayError,
    PromptTooLong,
    RateLimited,
)
from gateway.relay.attempt import Attempt
from gateway.relay.draft import Draft
from gateway.relay.line import Line, Step
from gateway.relay.meter import RequestMeter
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.translate.terms import AskAgain, Request

_MOST_TRIES = 12  # at one back end; each must change the request
_SLACK_AMONG_WORKERS = 4  # each worker sees only its own share of the load

log = logging.getLogger("gateway")


class Exchange:
    def __init__(self, services: Services, visit: Visit, request: Request) -> None:
        assert visit.caller
        self.finished = False  # true once the last bytes are being yielded
        self._services, self._visit, self._caller, self._request = services, visit, visit.caller, request
        self._models = self._allowed_models()
        self._model = request.model or self._models[0].id
        self._meter = RequestMeter(services, visit, request)
        self._affordable: int | None = None
        self._attempt: Attempt | None = None  # the last that reached a back end

    def run(self) -> Step[None]:
        """The reply's bytes. A failure is raised if nothing has been yielded, and otherwise yielded."""
        line = self._line = self._open_line()
        error: GatewayError | None = ClientLeft()  # what it is if this generator is closed early
        try:
            self._services.lines.add(line)
            last = yield from self._answer()
            error = None
        except GatewayError as failure:
            error = failure
        except Exception:
            log.exception("Request %s failed", self._visit.id)
            error = GatewayError()
        finally:
            self._services.lines.discard(line)
            line.close()
            error = self._meter.close(self._attempt, error)
        if error and not line.started:
            raise error
        self.finished = True
        if not error:
            yield line.outgoing(last)
        elif self._request.stream:
            unsent = self._attempt.unsent() if self._attempt else b""
            yield unsent + self._request.error_event(error, self._visit.id)
        else:
            # The status said 200. Neither this body nor, behind any proxy, its JSON may come out whole.
            yield b"error %d: %b" % (error.status, error.message.encode())
            raise ConnectionResetError(errno.ECONNRESET, "The reply failed after its status was sent")

    def _allowed_models(self) -> list[Model]:
        catalogue, caller = self._services.catalogue, self._caller
        model = catalogue.resolve(self._request.model)
        if not caller.may_use(model.id):
            raise Forbidden(f"This API key may not use the model {model.id}.")
        if caller.pays and not model.price:
            raise Unpriced(model.id)
        fallbacks = catalogue.fallbacks(model)
        return [model, *(m for m in fallbacks if caller.may_use(m.id) and (m.price or not caller.pays))]

    def _open_line(self) -> Line:
        request, settings, client = self._request, self._services.settings, self._visit.client
        if not request.stream:  # JSON may start with white space
            return Line(client, b"", b" ", settings.keep_alive_after, settings.ping_interval)
        opening = request.opening(self._visit.id, self._model)
        return Line(client, opening, request.ping, settings.ping_interval, settings.ping_interval)

    def _conversation(self) -> Conversation:
        start, is_new = self._request.conversation()
        session = self._visit.session
        key = self._caller.organisation.encode() + (session.encode() if session else start)
        return Conversation(key, is_new, is_named=bool(session))

    def _answer(self) -> Step[bytes]:
        services = self._services
        if own := self._request.own_answer(self._visit.id, self._model):
            self._visit.left_out = own.left_out
            return own.reply
        slack = 1 if services.accounts.meter.heartbeat.workers <= 1 else _SLACK_AMONG_WORKERS
        targets = services.router.targets(self._models, self._conversation, slack)
        self._meter.take_slot()
        failure: GatewayError | None = None
        for target in targets:
            site = target.endpoint.site
            if failure and time.monotonic() < site.rests_until:
                continue
            try:
                return (yield from self._ask(target))
            except Unreachable as error:
                site.unreachable(error.since)
                self._visit.failures.append(f"{site.backend.name}: unreachable ({error.cause})")
                failure = failure or error  # an answer, even a refusal, tells the client more
            except (BackendFailed, BackendSilent) as error:
                failure = self._blame(target, error)
            except RateLimited as error:
                if not self._visit.grant:  # ours, not the back end's
                    raise
                failure = self._blame(target, error)
            if self._attempt and self._attempt.delivered:
                break
            self._visit.answered_by = None
        assert failure
        raise failure

    def _blame(self, target: Target, error: GatewayError) -> GatewayError:
        target.endpoint.failed()
        summary = error.message.partition(":")[0]  # what follows is the back end's, and may quote the prompt
        self._visit.failures.append(f"{target.endpoint.site.backend.name}: {summary}")
        return error

    def _ask(self, target: Target) -> Step[bytes]:
        """Ask one back end, again and again while there is something in the request to change."""
        services, asked = self._services, self._request.max_tokens
        refused = services.lessons.refused(target)
        learnt: list[str] = []
        cap = asked and min(asked, target.model.max_output)
        services.router.serving(target)
        for _ in range(_MOST_TRIES):
            draft = yield from self._draft(target, cap, refused)
            attempt = Attempt(self._visit, self._request, self._model, draft, self._line)
            try:
                last = yield from attempt.run()
            except (AskAgain, BackendComplaint) as problem:
                diagnosis = _diagnosis(problem, attempt)
            else:
                target.endpoint.succeeded()
                if learnt:  # only now is it sure that these were the cause
                    services.lessons.learn(target, learnt)
                return last
            finally:
                if attempt.call.reached:
                    self._attempt = attempt
            if attempt.delivered:
                raise BackendFailed(f"The answer broke off: {diagnosis.error.message}")
            if diagnosis.max_tokens:
                cap = diagnosis.max_tokens
            elif diagnosis.without and diagnosis.without.what not in refused:
                refused.add(diagnosis.without.what)
                learnt += [diagnosis.without.what] if diagnosis.without.in_general else []
            else:
                break
        raise diagnosis.error

    def _draft(self, target: Target, cap: int | None, refused: set[str]) -> Step[Draft]:
        """The first draft is also what the request is admitted by."""
        wanted = cap or target.model.max_output
        if self._affordable:
            cap = min(wanted, self._affordable)
        draft = Draft(self._services, self._visit, self._request, target, cap, refused)
        yield from draft.translate(self._line)
        truncates = target.endpoint.site.backend.profile.truncates_silently
        if truncates and target.window and draft.prompt_tokens() > target.window:
            raise PromptTooLong(draft.prompt_tokens(), target.window, estimated=True)
        if not self._visit.grant:
            self._affordable = self._meter.admit(draft, self._models)
            if self._affordable and (not cap or self._affordable < cap):
                return (yield from self._draft(target, cap, refused))
        if self._affordable and self._affordable < wanted:
            draft.plan.left_out.add("max_tokens")
        return draft


def _diagnosis(problem: AskAgain | BackendComplaint, attempt: Attempt) -> Diagnosis:
    if isinstance(problem, AskAgain):
        error = BackendFailed("The back end's answer cannot be used.")
        return Diagnosis(error, Unsupported(problem.without, problem.in_general))
    draft, plan = attempt.draft, attempt.draft.plan
    if draft.unmask:  # its message may quote the request
        restorer = draft.unmask(True)
        problem.body = (restorer.feed(problem.body.decode(errors="replace")) + restorer.flush()).encode()
    return diagnose(problem, attempt.target, plan.body, draft.prompt_tokens, forces_tool=plan.forces_tool)
