"""The gateway as a Flask extension, and as an app of its own."""

import functools
import logging
from weakref import WeakKeyDictionary

from blinker import Namespace
from flask import Flask, current_app, has_app_context

from gateway.accounts.administration import Administration
from gateway.accounts.callers import Caller
from gateway.accounts.entries import Record
from gateway.accounts.reports import record_view
from gateway.cli import flask_commands
from gateway.config import Settings, load_settings
from gateway.config.sources import Config
from gateway.web.blueprint import new_blueprint, register
from gateway.web.state import AppState, Authenticate, AuthoriseConsole, EndUser

usage_recorded = Namespace().signal("usage-recorded")
"""Sent by a Gateway, in its app's context, with `record=`: a dict as GET /v1/usage/{id} gives it."""

mounted: "WeakKeyDictionary[AppState, Gateway]" = WeakKeyDictionary()
"""Every app's state in this process, so that a worker finds them behind any WSGI middleware."""

log = logging.getLogger("gateway")


class Gateway:
    """Serves the gateway's APIs from one or more Flask apps.

    `config` is a TOML file's path, or a mapping of the same shape. Without it, `init_app` reads the
    GATEWAY_… settings from `app.config` and the environment.
    `authenticate` returns the organisation of the current request, or None to check the gateway's own keys.
    `end_user` returns who sent it, for the usage record, or None to take the client's word.
    `authorise_console` returns True if the current request may use the console, which then has no sign-in.
    `name` names the blueprint, the entry in `app.extensions` and the `flask` command.
    """

    def __init__(
        self,
        config: Config | Settings | None = None,
        *,
        authenticate: Authenticate | None = None,
        end_user: EndUser | None = None,
        authorise_console: AuthoriseConsole | None = None,
        name: str = "gateway",
    ) -> None:
        self.name = name
        self.blueprint = new_blueprint(name)
        self._settings = config if config is None or isinstance(config, Settings) else load_settings(config)
        self._authenticate, self._end_user = authenticate, end_user
        self._authorise_console = authorise_console

    def init_app(self, app: Flask, url_prefix: str = "") -> None:
        self._mount(app, f"/{url_prefix.strip('/')}".rstrip("/"), owns_app=False)

    @property
    def admin(self) -> Administration:
        """Organisations, keys, credit and usage: of the current app, or of the only one."""
        states = [state for state, gateway in list(mounted.items()) if gateway is self]
        if has_app_context() and (current := current_app.extensions.get(self.name)) in states:
            states = [current]
        if len(states) != 1:
            raise RuntimeError("Call init_app first and, if there are several apps, work in an app context.")
        return states[0].accounts.administration("python")

    def close(self) -> None:
        """Store what is pending, and close the database, in each app."""
        for state, gateway in list(mounted.items()):
            if gateway is self:
                state.close()

    def _mount(self, app: Flask, prefix: str, *, owns_app: bool) -> None:
        if self.name in app.extensions:
            raise ValueError(
                f"The app already has an extension named {self.name!r}; give this Gateway a name."
            )
        settings = self._settings or load_settings(app_config=app.config)
        announce = functools.partial(self._announce, app)
        state = AppState(settings, self._authenticate, self._end_user, announce, self._authorise_console)
        app.extensions[self.name], mounted[state] = state, self
        register(self.blueprint, app, state, prefix, owns_app=owns_app)
        app.cli.add_command(flask_commands(self.name, settings, prefix))

    def _announce(self, app: Flask, record: Record, caller: Caller) -> None:
        if usage_recorded.receivers:
            try:
                with app.app_context():
                    usage_recorded.send(
                        self, record=record_view(record, caller.organisation_name, caller.key_name)
                    )
            except Exception:
                log.exception("A receiver of usage_recorded failed")


def create_app(config: Config | Settings | None = None) -> Flask:
    app = Flask("gateway", static_folder=None)
    Gateway(config)._mount(app, "", owns_app=True)
    return app
