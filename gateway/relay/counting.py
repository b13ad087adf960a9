"""Counts the tokens of what would be sent: exactly where that is possible."""

import contextlib
import functools

from gateway.accounts.entries import CountAdmissionRequest
from gateway.backends.counting import count_at_backend, count_payload
from gateway.backends.routing import Conversation, Target
from gateway.config import Model
from gateway.errors import NotFound, Unavailable
from gateway.relay.draft import Draft, sized
from gateway.relay.line import Line
from gateway.relay.services import Services
from gateway.relay.visit import Visit
from gateway.translate.estimate import count_prompt
from gateway.translate.terms import Request

_INLINE_TOKENIZED_BYTES = 8 * 1024


def count_tokens(services: Services, visit: Visit, request: Request) -> tuple[int, str]:
    """The count, and its source: `backend`, `tokenizer` or `estimate`."""
    assert visit.caller
    visit.grant = services.accounts.meter.admit(CountAdmissionRequest(visit.caller.organisation))
    target, is_live = _target(services, request.model)
    draft = Draft(services, visit, request, target, refused=services.lessons.refused(target))
    with contextlib.closing(Line(visit.client, b"", b"", None, 0)) as line:
        for _ in draft.translate(line):
            pass  # a line without pings yields nothing
    visit.left_out = draft.plan.left_out

    if is_live and target.endpoint.site.backend.profile.count_paths and visit.caller.may_use(target.model.id):
        count, visit.masked = count_at_backend(target, draft.payload(count_payload)), draft.masked
        if count:
            return count, "backend"
    if counter := services.tokenizers.counter(target.model):
        work = functools.partial(count_prompt, draft.plan.body, counter)
        return sized(draft.size, work, _INLINE_TOKENIZED_BYTES), "tokenizer"
    return draft.prompt_tokens(), "estimate"


def _target(services: Services, id: str | None) -> tuple[Target, bool]:
    """Any id is accepted, and no back end need be up. Also says whether this one can be asked."""
    catalogue = services.catalogue
    model = Model(id or "", dict.fromkeys(catalogue.sites, id or ""))
    with contextlib.suppress(Unavailable):
        try:
            model = catalogue.resolve(id)
        except NotFound:
            model = catalogue.resolve(None)
        return services.router.targets([model], lambda: Conversation(b"", is_new=True))[0], True
    backend, name = next(iter(model.backends.items()))
    return Target(model, catalogue.sites[backend].endpoints[0], name, None), False
