"""Options that several commands take. Their values go on as text: gateway.accounts.schemas checks them."""

from collections.abc import Callable, Mapping
from typing import Any

import click

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


limit_options = options(
    click.option("--concurrency", metavar="N", help="Requests in flight at once."),
    click.option("--requests-per-minute", metavar="N", help="Requests a minute."),
    click.option("--tokens-per-minute", metavar="N", help="Tokens a minute."),
    click.option(
        "--monthly-budget", metavar="AMOUNT", help="The most it may spend in a calendar month (UTC)."
    ),
)


def given_fields(values: Mapping[str, Any], *, required: bool = False) -> dict[str, Any]:
    """The options that were typed, with None for the word `none`."""
    given = {name: value for name, value in values.items() if value not in (None, ())}
    if required and not given:
        parameters = click.get_current_context().command.params
        raise click.UsageError(
            f"Give at least one of {', '.join(p.opts[0] for p in parameters if p.name in values)}."
        )
    return {name: None if name != "name" and _is_none(value) else value for name, value in given.items()}


def _is_none(value: str | tuple[str, ...]) -> bool:
    return "".join(value).strip().lower() == "none"
