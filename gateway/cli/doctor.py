"""`gateway doctor`."""

import dataclasses
import itertools
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from gateway.cli import output
from gateway.cli.deployment import Deployment
from gateway.cli.parameters import json_option

if TYPE_CHECKING:
    from gateway.cli.checkup.finding import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_INDENT = " " * 23
_LINE = 100


@click.command()
@click.option(
    "--model", "models", metavar="MODEL", multiple=True, help="Try only this model. May be repeated."
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=120,
    metavar="SECONDS",
    help="How long to wait for each answer. Default: 120.",
)
@json_option
@click.pass_obj
def doctor(deployment: Deployment, models: tuple[str, ...], timeout: int, as_json: bool) -> None:
    """Check the settings, the database and each back end.

    It tries the default model, every configured one and every alias's target, with about six small real
    requests for each and one for each further key. A hosted back end charges for them; the gateway records
    nothing. The status is 1 if a check fails; warnings leave it 0.
    """
    from gateway.cli.checkup import check_all

    sections = check_all(deployment, models, timeout)
    found = [
        (subject, finding)
        for subject, findings in sections
        for finding in (findings if as_json else _printed(subject, findings))
    ]
    statuses: list[str] = [finding.status for _, finding in found]
    if as_json:
        checks = [{"subject": subject} | dataclasses.asdict(finding) for subject, finding in found]
        output.print_json({"ok": "failed" not in statuses, "checks": checks})
    else:
        print(f"Checks: {', '.join(f'{statuses.count(status)} {status}' for status in _COLOURS)}.")
    if "failed" in statuses:
        raise click.exceptions.Exit(1)


def _printed(subject: str, findings: Iterable["Finding"]) -> list["Finding"]:
    """Each is shown as it is found, since a model may take a while."""
    shown: list[Finding] = []
    for finding in findings:
        if not shown:
            click.secho(subject, bold=True)
        status = click.style(f"{finding.status:8}", fg=_COLOURS[finding.status])
        paragraphs = [finding.detail, *([f"Fix: {finding.fix}"] if finding.fix else [])]
        lines = itertools.chain.from_iterable(map(_wrapped, paragraphs))
        click.echo(f"  {status} {finding.check:12}" + f"\n{_INDENT}".join(lines))
        shown.append(finding)
    if shown:
        click.echo()
    return shown


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _LINE - len(_INDENT), break_long_words=False, break_on_hyphens=False)
