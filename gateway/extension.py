"""The gateway as a Flask extension, and as an app of its own."""

import logging
from weakref import WeakSet

from blinker import Namespace
from flask import Flask

from gateway.accounts.entries import Record
from gateway.accounts.reports import record_view
from gateway.cli import flask_commands
from gateway.config import Settings, load_settings
from gateway.config.sources import Config
from gateway.relay.services import Services
from gateway.web.blueprint import new_blueprint, unknown_paths
from gateway.web.endpoint import Authenticate

usage_recorded = Namespace().signal("usage-recorded")
"""Sent by a Gateway, in its app's context, with `record=`: a dict as GET /v1/usage/{id} gives it."""

mounted: "WeakSet[Gateway]" = WeakSet()
"""For the worker to shut down, whatever WSGI middleware hides their apps from it."""

log = logging.getLogger("gateway")


class Gateway:
    """Serves the Messages API from a Flask app.

    `config` is a TOML file's path, or a mapping of the same shape; without it, the environment is read.
    `authenticate` returns the organisation of the current request, or None to check the gateway's own keys.
    `name` names the blueprint, the entry in `app.extensions` and the `flask` command.
    """

    def __init__(
        self,
        config: Config | Settings | None = None,
        *,
        authenticate: Authenticate | None = None,
        name: str = "gateway",
    ) -> None:
        self.name = name
        self.settings = config if isinstance(config, Settings) else load_settings(config)
        self.services = Services(self.settings, self._announce)
        self.blueprint = new_blueprint(name, self.services, authenticate)
        self._app: Flask | None = None

    def init_app(self, app: Flask, url_prefix: str = "") -> None:
        if self.name in app.extensions:
            raise ValueError(
                f"The app already has an extension named {self.name!r}; give this Gateway a name."
            )
        prefix = f"/{url_prefix.strip('/')}".rstrip("/")
        app.extensions[self.name], self._app = self, app
        mounted.add(self)
        app.register_blueprint(self.blueprint, url_prefix=prefix)
        ours = "/v1/<path:rest>" if prefix else "/v1/messages/<path:rest>"
        app.register_blueprint(unknown_paths(f"{self.name}_unknown", self.services, ours), url_prefix=prefix)
        app.cli.add_command(flask_commands(self.name, self.settings, prefix))

    def close(self) -> None:
        """Store what is pending, and let go of the database."""
        self.services.accounts.close()

    def _announce(self, record: Record) -> None:
        if usage_recorded.receivers and self._app:
            try:
                with self._app.app_context():
                    usage_recorded.send(self, record=record_view(record))
            except Exception:
                log.exception("A receiver of usage_recorded failed")


def create_app(config: Config | Settings | None = None) -> Flask:
    app = Flask("gateway", static_folder=None)
    gateway = Gateway(config)
    gateway.init_app(app)
    app.register_blueprint(unknown_paths("elsewhere", gateway.services, "/", "/<path:rest>"))
    return app
