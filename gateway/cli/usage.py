"""`gateway usage`."""

import gc
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click

from gateway import csvtext
from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import json_option, options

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
    "key_name": "key name",
    "user": "user",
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
_EMPTY_JSON = {"masked": "{}", "helper_models": "[]", "attempts": "[]"}
_organisation_and_times = options(
    click.option("--org", "organisation", metavar="ORG", help="Only this organisation."),
    click.option("--since", metavar="DATE", help="From this date or ISO time on (UTC)."),
    click.option("--until", metavar="DATE", help="Up to this date or time, which is not included."),
)
_filters_and_formats = options(
    _organisation_and_times,
    click.option("--key", metavar="ID", help="Only the key with this id."),
    click.option("--model", metavar="MODEL", help="Only this model."),
    click.option("--user", metavar="USER", help="Only this end user."),
    click.option("--session", metavar="ID", help="Only this agent session."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets."),
    json_option,
)


def _refuse_two_formats(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")


def _with_empty_json(pages: Iterable[output.Page]) -> Iterator[output.Page]:
    for page in pages:
        yield {
            **page,
            **{field: [text or empty for text in page[field]] for field, empty in _EMPTY_JSON.items()},
        }


@click.group()
def usage() -> None:
    """Usage records and their sums."""


@usage.command("list")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N records.")
@_filters_and_formats
@click.pass_obj
def list_all(
    deployment: Deployment, /, limit: int | None, as_json: bool, as_csv: bool, **filters: Any
) -> None:
    """List every record with its generation id, newest first.

    JSON and CSV have all of a record's fields; the table has the main ones.
    """
    from gateway.accounts.views import RECORD_FIELDS

    _refuse_two_formats(as_json, as_csv)
    fields = RECORD_FIELDS if as_json or as_csv else list(_RECORD_COLUMNS)
    pages = deployment.accounts().reports.record_pages(deployment.admin().scope(**filters), fields, limit)
    # The pages hold no cycles, and searching them for some would take a fifth of the time.
    click.get_current_context().call_on_close(gc.enable)
    gc.disable()
    if as_json:
        output.print_json_pages(pages, fields, _EMPTY_JSON)
    elif as_csv:
        sys.stdout.writelines(csvtext.from_pages(_with_empty_json(pages), fields))
    else:
        output.print_table_pages(pages, _RECORD_COLUMNS, if_empty="No usage.")


@usage.command()
@click.argument("id")
@json_option
@click.pass_obj
def show(deployment: Deployment, id: str, as_json: bool) -> None:
    """Show one record, by its generation id or the id of its reply.

    For a request that failed, it says why, and which back ends were tried.
    """
    output.print_one(deployment.admin().record(id), as_json)


@usage.command()
@click.option(
    "--by",
    metavar="GROUPS",
    multiple=True,
    default=["organisation"],
    help="Any of organisation,key,model,user,session,day,hour. Default: organisation.",
)
@click.option("--sort", metavar="FIELD", help="Put the highest `cost` or the most `requests` first.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the first N rows.")
@_filters_and_formats
@click.pass_obj
def report(
    deployment: Deployment,
    /,
    by: tuple[str, ...],
    limit: int | None,
    as_json: bool,
    as_csv: bool,
    **query: Any,
) -> None:
    """Sum up requests, tokens and cost.

    Usage is summed by the hour, so --since and --until take dates or whole hours. Times are means over the
    answered requests.
    """
    from gateway.accounts.schemas import UsageGrouping, load_fields
    from gateway.accounts.sums import sum_fields

    _refuse_two_formats(as_json, as_csv)
    admin, groups = deployment.admin(), load_fields(UsageGrouping(), {"by": by})["by"]
    rows = admin.usage(by=groups, limit=limit, **query)
    if as_json:
        output.print_json_list(rows)
    elif as_csv:
        output.print_csv(rows, sum_fields(groups))
    else:
        headings = _group_headings(groups)
        if len(rows) > 1:
            rows.append(
                dict.fromkeys(headings, " ") | {groups[0]: "(total)"} | admin.usage(by=(), **query)[0]
            )
        output.print_table(rows, {**headings, **_SUM_COLUMNS}, if_empty="No usage.")
        if rows and (unpriced := rows[-1]["unpriced"]):
            click.echo(f"The cost leaves out {unpriced} requests to models without a price.", err=True)


def _group_headings(groups: Iterable[str]) -> Mapping[str, str]:
    fields = (field for group in groups for field in (["key", "key_name"] if group == "key" else [group]))
    return {field: field.replace("_", " ") for field in fields}


@usage.command()
@_organisation_and_times
@json_option
@click.pass_obj
def refusals(deployment: Deployment, /, as_json: bool, **filters: Any) -> None:
    """Count the requests that were refused, by organisation and reason.

    They reached no back end, and so have no record. They are counted by the hour.
    """
    rows = deployment.admin().refusals(**filters)
    if as_json:
        output.print_json_list(rows)
    else:
        columns = {field: field for field in ("organisation", "reason", "count")}
        output.print_table(rows, columns, if_empty="No refusals.")
