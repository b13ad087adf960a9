"""One client request: let it in, get its answer, and settle for it."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.accounts import Accounts
from gateway.accounts.callers import Caller
from gateway.accounts.entries import Admission
from gateway.accounts.quota import Unpriced
from gateway.apis.base import Inbound
from gateway.config import Model, Settings
from gateway.conversation.events import Event
from gateway.conversation.request import Request
from gateway.conversation.usage import Usage
from gateway.errors import ClientLeft, Forbidden, GatewayError, as_gateway_error
from gateway.relay.bill import Bill
from gateway.relay.intake import Intake, Resources, Upload
from gateway.relay.prompt import PromptBuilder
from gateway.relay.reply import Reply, Step
from gateway.relay.request_info import RequestInfo
from gateway.relay.rules import server_tools
from gateway.relay.telemetry import Telemetry
from gateway.relay.turn import Turn
from gateway.routing.catalogue import Catalogue
from gateway.routing.quirks import Quirks
from gateway.routing.router import Affinity, Router, Target

_SLACK_AMONG_WORKERS = 4  # each worker sees only its own share of the load


@dataclass(frozen=True, slots=True)
class Summary:
    """What the headers of a response say about it."""

    admission: Admission | None = None
    answered_by: Target | None = None
    left_out: Collection[str] = ()
    masked: Mapping[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Generation:
    """A request that has been let in. Whoever has it must start `run`, which gives back all that it holds."""

    reply: Reply
    _info: RequestInfo
    _caller: Caller
    _request: Request
    _targets: Sequence[Target]
    _turn: Turn
    _bill: Bill
    _held: contextlib.ExitStack
    _telemetry: Telemetry
    _declined: Collection[str] = ()

    def run(self) -> Step[None]:
        """The reply's bytes. A failure is raised if nothing has been sent, and otherwise written."""
        error: GatewayError | None = ClientLeft()  # what it is if this generator is closed early
        with self._held:
            try:
                events, usage = yield from self._answer()
                error = None
            except Exception as failure:
                error = as_gateway_error(failure, self._info.id)
            finally:
                self._request.release()
                record, error = self._bill.settle(self._turn.attempt, error)
                self._telemetry.report(self._info, self._caller, error, record, self._turn.failures)
            last = b"" if error else self.reply.finish(events, usage)
        if error:
            yield from self.reply.fail(error)
        else:
            yield last

    def summary(self) -> Summary:
        prompt, attempt = self._turn.prompt, self._turn.attempt
        if not prompt:
            return Summary(self._bill.admission, left_out=self._declined)
        answered_by = (
            attempt.target if attempt and attempt.first_token_at and attempt.prompt is prompt else None
        )
        return Summary(self._bill.admission, answered_by, prompt.sent.left_out, prompt.masked)

    def _answer(self) -> Step[tuple[list[Event], Usage]]:
        if declined := server_tools.out_of_reach(self._request, self._targets[0].backend):
            self._declined = [f"tool:{name}" for name in declined]
            return server_tools.decline(declined), Usage()
        events = yield from self._turn.run(self._targets)
        assert self._turn.attempt and self._turn.attempt.usage
        return events, self._turn.attempt.usage


class Relay:
    """Puts each generation together from the parts that all of them share."""

    def __init__(
        self,
        settings: Settings,
        accounts: Accounts,
        catalogue: Catalogue,
        router: Router,
        quirks: Quirks,
        intake: Intake,
        prompts: PromptBuilder,
        telemetry: Telemetry,
    ) -> None:
        self._settings, self._accounts, self._catalogue, self._router = settings, accounts, catalogue, router
        self._quirks, self._intake, self._prompts, self._telemetry = quirks, intake, prompts, telemetry

    def begin(self, info: RequestInfo, caller: Caller, api: Inbound, upload: Upload) -> Generation:
        with contextlib.ExitStack() as held:
            resources = held.enter_context(self._intake.generation(info, caller))
            request = resources.parse(upload, api)
            models = self._allowed_models(caller, request.model)
            meter = self._accounts.meter
            slack = 1 if meter.heartbeat.workers <= 1 else _SLACK_AMONG_WORKERS
            targets = self._router.targets(models, lambda: _affinity(info, caller, api, request), slack)
            reply = self._reply(api, request, info.id, request.model or models[0].id, resources)
            bill = Bill(meter, info, caller, request, models)
            turn = Turn(request, reply, resources, self._prompts, self._quirks, bill.admit)
            return Generation(
                reply, info, caller, request, targets, turn, bill, held.pop_all(), self._telemetry
            )

    def _allowed_models(self, caller: Caller, id: str | None) -> list[Model]:
        model = self._catalogue.resolve(id)
        if not caller.may_use(model.id):
            raise Forbidden(f"This API key may not use the model {model.id}.")
        if caller.pays and not model.price:
            raise Unpriced(model.id)
        fallbacks = self._catalogue.fallbacks(model)
        return [model, *(m for m in fallbacks if caller.may_use(m.id) and (m.price or not caller.pays))]

    def _reply(self, api: Inbound, request: Request, id: str, model: str, resources: Resources) -> Reply:
        interval = self._settings.ping_interval
        return Reply(
            api.writer(request, id, model),
            resources.connection,
            is_stream=request.stream,
            first_ping=interval if request.stream else self._settings.keep_alive_after,
            ping_interval=interval,
        )


def _affinity(info: RequestInfo, caller: Caller, api: Inbound, request: Request) -> Affinity:
    start, is_new = api.conversation_start(request)
    key = caller.organisation.encode() + (info.session.encode() if info.session else start)
    return Affinity(key, is_new, is_named=bool(info.session))
