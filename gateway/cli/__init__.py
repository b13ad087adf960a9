"""The `gateway` command."""

import click

from gateway.cli.serve import serve
from gateway.config import Settings


@click.group()
def main() -> None:
    """The Anthropic Messages API on any OpenAI-compatible model server."""


main.add_command(serve)


def flask_commands(name: str, settings: Settings, url_prefix: str) -> click.Command:
    return click.Group(name)
