"""What one gateway keeps for one Flask app, in `app.extensions`."""

from collections.abc import Callable

from werkzeug.wrappers import Response

from gateway.accounts import Accounts
from gateway.accounts.callers import Caller
from gateway.accounts.entries import Record
from gateway.config import Settings
from gateway.relay.counting import TokenCounter
from gateway.relay.generation import Relay
from gateway.relay.intake import Intake
from gateway.relay.prompt import PromptBuilder
from gateway.relay.telemetry import Telemetry
from gateway.relay.tokenizer_files import TokenizerFiles
from gateway.routing.catalogue import Catalogue
from gateway.routing.quirks import Quirks
from gateway.routing.router import Router

# The host's own authentication: the organisation of the current Flask request, or None to check our keys.
Authenticate = Callable[[], object]
EndUser = Callable[[], object]
# The host's own login for the console: whether the current request may use it, or the response to send.
AuthoriseConsole = Callable[[], bool | Response | None]


class AppState:
    """Making one opens no connection. Only views look it up; each part is handed the others that it needs."""

    def __init__(
        self,
        settings: Settings,
        authenticate: Authenticate | None,
        end_user: EndUser | None,
        on_record: Callable[[Record, Caller], None],
        authorise_console: AuthoriseConsole | None = None,
    ) -> None:
        self.settings, self.authenticate, self.end_user = settings, authenticate, end_user
        self.authorise_console = authorise_console
        self.catalogue = catalogue = Catalogue(settings)
        self.accounts = accounts = Accounts(settings, catalogue.states)
        self.intake = intake = Intake(settings, lambda: accounts.meter.backend_queue)
        self.telemetry = Telemetry(accounts.counters, accounts.outages, on_record)
        router, quirks = Router(catalogue), Quirks()
        prompts = PromptBuilder(settings, lambda: accounts.secret)
        tokenizers = TokenizerFiles(settings.models.values())
        self.relay = Relay(settings, accounts, catalogue, router, quirks, intake, prompts, self.telemetry)
        self.token_counter = TokenCounter(accounts, catalogue, router, quirks, intake, prompts, tokenizers)

    def close(self) -> None:
        """Store what is pending, and close the database."""
        self.accounts.close()
