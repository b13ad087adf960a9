"""`gateway usage`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import DATE, json_option

if TYPE_CHECKING:
    from gateway.accounts.reports import Scope

_GROUPS = ("organisation", "key", "model", "day", "hour")
_TOKENS_AND_COST = {
    "input_tokens": "input",
    "cached_tokens": "cached",
    "output_tokens": "output",
    "cost": "cost",
}
_RECORD_COLUMNS = {
    "generation_id": "generation id",
    "started_at": "started",
    "organisation": "organisation",
    "key_id": "key",
    "model": "model",
    "outcome": "outcome",
    **_TOKENS_AND_COST,
    "duration_ms": "ms",
}
_SUM_COLUMNS = {
    "requests": "requests",
    "failed": "failed",
    **_TOKENS_AND_COST,
    "mean_first_token_ms": "first token ms",
    "mean_duration_ms": "duration ms",
}
_SHARED_OPTIONS = (
    click.option("--org", "organisation", metavar="ORG", help="Only this organisation."),
    click.option("--key", metavar="ID", help="Only the key with this id."),
    click.option("--model", metavar="MODEL", help="Only this model."),
    click.option("--since", type=DATE, help="From this date or ISO time on (UTC)."),
    click.option("--until", type=DATE, help="Up to this date or time, which is not included."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets."),
    json_option,
)


def _shared_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SHARED_OPTIONS):
        command = option(command)
    return command


def _scope(deployment: Deployment, filters: dict[str, Any]) -> "Scope":
    """A mistyped filter must not look like a time without usage."""
    from gateway.accounts.callers import HOST_KEY, SETTINGS_KEY
    from gateway.accounts.reports import Scope

    scope = Scope(**filters)
    if scope.since is not None and scope.until is not None and scope.since >= scope.until:
        raise click.UsageError("--until is not included, so it must be later than --since.")
    stored = (key["id"] for key in deployment.accounts().reports.keys(None)) if scope.key else ()
    if scope.key not in (None, HOST_KEY, SETTINGS_KEY, *stored):
        raise click.ClickException(f"No key has that id; `{deployment.command} keys list` shows the ids.")
    return scope


def _refuse_two_formats(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")


def _groups(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = [name.strip() for names in given for name in names.split(",") if name.strip()]
    return list(dict.fromkeys(click.Choice(_GROUPS, False).convert(name, param, ctx) for name in names))


@click.group()
def usage() -> None:
    """Usage records and their sums."""


@usage.command("list")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N records.")
@_shared_options
@click.pass_obj
def list_all(
    deployment: Deployment, /, limit: int | None, as_json: bool, as_csv: bool, **filters: Any
) -> None:
    """List every record with its generation id, newest first.

    JSON and CSV have all of a record's fields; the table has the main ones.
    """
    from gateway.accounts.entries import Record

    _refuse_two_formats(as_json, as_csv)
    records = deployment.accounts().reports.records(_scope(deployment, filters), limit)
    if as_json:
        output.print_json_list(records)
    elif as_csv:
        output.print_csv(records, ["generation_id" if f == "id" else f for f in Record.__struct_fields__])
    else:
        output.print_table(records, _RECORD_COLUMNS, if_empty="No usage.")


@usage.command()
@click.option(
    "--by",
    metavar="GROUPS",
    multiple=True,
    default=["organisation"],
    callback=_groups,
    help=f"Any of {','.join(_GROUPS)}. Default: organisation.",
)
@_shared_options
@click.pass_obj
def report(deployment: Deployment, /, by: list[str], as_json: bool, as_csv: bool, **filters: Any) -> None:
    """Sum up requests, tokens and cost.

    Usage is summed by the hour, so --since and --until take dates or whole hours. Times are means over the
    answered requests.
    """
    _refuse_two_formats(as_json, as_csv)
    reports, scope = deployment.accounts().reports, _scope(deployment, filters)
    rows = reports.sums(scope, by)
    columns = {group: group for group in by} | _SUM_COLUMNS
    if as_json:
        output.print_json_list(rows)
    elif as_csv:
        output.print_csv(rows, list(columns))
    else:
        if len(rows) > 1:
            rows.append(dict.fromkeys(by, " ") | {by[0]: "(total)"} | reports.sums(scope)[0])
        output.print_table(rows, columns, if_empty="No usage.")
