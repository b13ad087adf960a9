"""The `gateway` command, and the same commands under `flask`.

Every worker imports this package, and `--help` imports every command. So a command's module is loaded when
it is asked for, and it imports Flask, SQLAlchemy and requests only once it runs.
"""

from typing import TYPE_CHECKING

import click

from gateway.cli.deployment import Deployment
from gateway.cli.root import Root

if TYPE_CHECKING:
    from gateway.config import Settings

_COMMANDS = ("orgs", "keys", "credit", "usage", "changes", "db", "doctor", "models", "connect")

main = Root(
    "gateway",
    ("serve", *_COMMANDS),
    Deployment,
    help="The Anthropic Messages API on any OpenAI-compatible model server.",
)
click.version_option(package_name="messages-gateway", message="messages-gateway %(version)s")(main)


def flask_commands(name: str, settings: "Settings", url_prefix: str) -> click.Command:
    """All but `serve`, for one Gateway of a host app."""
    return Root(
        name,
        _COMMANDS,
        lambda: Deployment(settings, url_prefix, command=f"flask {name}"),
        help=f"Manage the Messages gateway at {url_prefix or '/'}.",
    )
