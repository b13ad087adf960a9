"""Gets one answer: try a back end, adjust the request to its refusals, and fail over to the next."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway.apis import adjustments
from gateway.apis.refusals.diagnosis import Diagnosis, RefusalContext
from gateway.apis.refusals.fault import Fault
from gateway.conversation.events import Event
from gateway.conversation.request import Request
from gateway.errors import (
    BACKEND_FAILURES,
    BackendBusy,
    BackendErrorResponse,
    BackendFailed,
    GatewayError,
    Unreachable,
    clear_frames,
)
from gateway.relay.attempt import Attempt
from gateway.relay.intake import Resources
from gateway.relay.prompt import Describe, Prompt, PromptBuilder
from gateway.relay.reply import COMMITTED, Reply, Step
from gateway.relay.rules import tool_choice
from gateway.relay.rules.base import UnusableAnswer
from gateway.relay.truncation import check_window
from gateway.routing.discovery import recognise
from gateway.routing.quirks import Quirks
from gateway.routing.router import Target

_MOST_TRIES = 12  # at one back end; all but one must change the request

# Lets a prompt be sent, or raises. Returns the most tokens that the funds allow, if they set a bound.
Admit = Callable[[Prompt], int | None]


class BackendFailure(NamedTuple):
    backend: str
    model: str
    error: str  # in the gateway's own words
    is_outage: bool  # whether it tells something about the back end's health

    @classmethod
    def of(cls, target: Target, error: GatewayError, *, is_outage: bool) -> "BackendFailure":
        # What follows a colon is the back end's own text, which may quote the prompt.
        why = (
            f"unreachable: {error.cause}"
            if isinstance(error, Unreachable)
            else error.message.partition(":")[0]
        )
        return cls(target.backend.name, target.model.id, why, is_outage)


class Turn:
    def __init__(
        self,
        request: Request,
        reply: Reply,
        resources: Resources,
        prompts: PromptBuilder,
        quirks: Quirks,
        admit: Admit,
        *,
        is_last: bool = True,
        describe: Describe | None = None,
    ) -> None:
        self.prompt: Prompt | None = None  # the latest
        self.attempt: Attempt | None = None  # the latest that reached a back end
        self.refusal: BackendErrorResponse | None = None  # of the latest attempt
        self.failures: list[BackendFailure] = []
        self._bad_luck: GatewayError | None = None  # a failure that says nothing of the back end's health
        self._request, self._reply, self._resources = request, reply, resources
        self._prompts, self._quirks, self._admit, self._is_last = prompts, quirks, admit, is_last
        self._describe = describe

    def run(self, targets: Sequence[Target]) -> Step[list[Event]]:
        """Sends a stream's content on as it comes, and returns the events that are left."""
        failure: GatewayError | None = None
        for target in targets:
            upstream = target.endpoint.upstream
            if failure and time.monotonic() < upstream.cooldown_until:
                continue
            try:
                return (yield from self._ask(target))
            except Unreachable as error:
                upstream.unreachable(error.since)
                self.failures.append(BackendFailure.of(target, error, is_outage=True))
                failure = failure or error  # an answer, even a refusal, tells the client more
                clear_frames(error)
            except BACKEND_FAILURES as error:
                if is_outage := not isinstance(error, BackendBusy) and error is not self._bad_luck:
                    target.endpoint.failed(self._resources.organisation)
                self.failures.append(BackendFailure.of(target, error, is_outage=is_outage))
                failure = error
                clear_frames(error)
            if self._reply.state is COMMITTED:
                break
        assert failure
        raise failure

    def _ask(self, target: Target) -> Step[list[Event]]:
        """Ask one back end, again and again while there is something in the request to change."""
        request, organisation = self._request, self._resources.organisation
        if not (upstream := target.endpoint.upstream).is_recognised:
            yield from self._reply.run_beside(lambda: recognise(upstream))
        unsupported = set(self._quirks.unsupported(target, organisation))
        to_remember: list[str] = []
        # A cap of 0 only warms the cache, but most back ends would take it for no cap at all.
        cap = None if request.max_tokens is None else min(request.max_tokens or 1, target.model.max_output)
        first_cap, may_repeat = cap, True
        target.note_serving()
        for _ in range(_MOST_TRIES):
            prompt = yield from self._admitted_prompt(target, cap, unsupported)
            if cap != first_cap:
                prompt.sent.left_out.add("max_tokens")
            billing = self._quirks.billing(target)
            attempt = Attempt(
                request, prompt, self._reply, self._resources, billing, is_last_turn=self._is_last
            )
            self.attempt, self.refusal, earlier = attempt, None, self.attempt
            try:
                events = yield from attempt.run()
            except (UnusableAnswer, BackendErrorResponse) as problem:
                diagnosis = self._diagnose(problem, prompt)
                clear_frames(problem)
            else:
                target.endpoint.succeeded()
                if to_remember:  # only now is it sure that these were the cause
                    self._quirks.remember(target, organisation, to_remember)
                return events
            finally:
                prompt.discard()
                if not attempt.call.reached:
                    self.attempt = earlier
            if self._reply.state is COMMITTED:
                broken = BackendFailed(f"The answer broke off: {diagnosis.error.message}")
                self._bad_luck = broken if diagnosis.fault is Fault.MODEL else None
                raise broken
            if diagnosis.max_tokens:
                cap = diagnosis.max_tokens
            elif not diagnosis.without <= unsupported:
                unsupported |= diagnosis.without
                to_remember += diagnosis.without if diagnosis.in_general else ()
            elif may_repeat and diagnosis.is_passing and not diagnosis.without:
                may_repeat = False
            else:
                break
        if diagnosis.fault in (Fault.REQUEST, Fault.MODEL):
            self._bad_luck = diagnosis.error
        raise diagnosis.error

    def _admitted_prompt(self, target: Target, cap: int | None, unsupported: set[str]) -> Step[Prompt]:
        prompt = yield from self._prompts.build(
            self._request,
            target,
            self._resources,
            self._reply.run_beside,
            max_tokens=cap,
            unsupported=frozenset(unsupported),
            describe=self._describe,
        )
        if (affordable := self._admit(prompt)) and (not cap or affordable < cap):
            wanted = cap or target.model.max_output
            prompt.set_max_tokens(min(affordable, wanted))
            if affordable < wanted:
                prompt.sent.left_out.add("max_tokens")
        least = unsupported and adjustments.bound(unsupported, "max_tokens<")
        if least and (prompt.sent.options.max_tokens or least) < least:
            prompt.set_max_tokens(least)
            prompt.sent.left_out.add("max_tokens")
        if target.backend.profile.truncates_silently:
            yield from check_window(prompt, self._reply, self._resources)
        self.prompt = prompt
        return prompt

    def _diagnose(self, problem: UnusableAnswer | BackendErrorResponse, prompt: Prompt) -> Diagnosis:
        if isinstance(problem, UnusableAnswer):
            without = frozenset([problem.without] if problem.without else [])
            return Diagnosis(BackendFailed(problem.message), Fault.MODEL, without, problem.in_general)
        self.refusal = problem
        if prompt.masking and prompt.masked:  # its message may quote the request
            restorer = prompt.masking.restorer(json=True)
            problem.body = (restorer.feed(problem.body.decode(errors="replace")) + restorer.flush()).encode()
        target = prompt.target
        context = RefusalContext(
            prompt.sent.options.backend,
            target.endpoint.upstream.secrets,
            target.window,
            prompt.sent.options.max_tokens,
            prompt.tokens,
            forces_tool=bool(tool_choice.forced(self._request)),
        )
        with self._resources.computing():
            return prompt.api.diagnose(problem, prompt.sent, context)
