"""The turns of one request: its model's, or a roomier model's if the prompt overflows."""

from collections.abc import Sequence

from gateway.accounts import Accounts
from gateway.config import Model
from gateway.conversation.events import Event
from gateway.conversation.request import Request
from gateway.conversation.usage import Usage
from gateway.errors import PromptTooLong, clear_frames
from gateway.privacy import Masking
from gateway.relay.bill import Bill
from gateway.relay.intake import Resources
from gateway.relay.model_choice import ModelChoice
from gateway.relay.prompt import PromptBuilder
from gateway.relay.reply import COMMITTED, Reply, Step
from gateway.relay.turn import Turn
from gateway.relay.vision import Describer
from gateway.routing.quirks import Quirks


class Turns:
    def __init__(
        self,
        models: Sequence[Model],
        choice: ModelChoice,
        reply: Reply,
        bill: Bill,
        resources: Resources,
        prompts: PromptBuilder,
        quirks: Quirks,
        accounts: Accounts,
    ) -> None:
        self.targets = choice.targets(models)
        self.latest: Turn | None = None  # of the model that answers the client
        self._models, self._choice, self._reply, self._bill = models, choice, reply, bill
        self._resources, self._prompts, self._quirks = resources, prompts, quirks
        self._describer = Describer(choice, reply, bill, resources, prompts, quirks, accounts)

    @property
    def last_usage(self) -> Usage:
        attempt = self.latest and self.latest.attempt
        return (attempt and attempt.usage) or Usage()

    def run(self, request: Request, *, is_last: bool = True) -> Step[list[Event]]:
        """Sends a stream's content on as it comes, and returns the events that are left."""
        overflowed: list[str] = []
        while True:
            self.latest = turn = Turn(
                request,
                self._reply,
                self._resources,
                self._prompts,
                self._quirks,
                self._bill.admitter(request, self._models),
                is_last=is_last,
                describe=self._describer.describe,
            )
            try:
                return (yield from turn.run(self.targets))
            except PromptTooLong as error:
                overflowed.append(self._models[0].id)
                roomier = self._choice.helper(self._models[0].long_context_model)
                if self._reply.state is COMMITTED or not roomier or roomier[0].id in overflowed:
                    raise
                self._models, self.targets = roomier, self._choice.targets(roomier)
                clear_frames(error)
            finally:
                self._bill.add(turn)

    def masking_of(self, request: Request) -> Step[Masking]:
        """What masking knows once it has read the request, even if no back end of it is masked."""
        prompt = yield from self._prompts.build(
            request, self.targets[0], self._resources, self._reply.run_beside, always_mask=True
        )
        prompt.mask(prompt.sent.body)
        assert prompt.masking
        return prompt.masking
