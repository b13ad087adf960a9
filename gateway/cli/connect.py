"""`gateway connect`."""

import shlex

import click

from gateway.cli import claude_code, output
from gateway.cli.deployment import Deployment

_NO_KEY = "put-your-key-here"  # with none at all, Claude Code would send its login for Anthropic
_WAIT_FOR_WINDOWS = 5  # seconds


@click.group()
def connect() -> None:
    """Settings that point a client at this gateway."""


@connect.command("claude-code")
@click.option("--model", metavar="MODEL", help="Default: the gateway's default model.")
@click.option(
    "--url", metavar="URL", help="Where the client reaches the gateway. Default: from the settings."
)
@click.option("--key", metavar="KEY", help="The client's API key. Default: GATEWAY_API_KEY.")
@click.option("--json", "as_json", is_flag=True, help="Print the `env` object for settings.json.")
@click.pass_obj
def connect_claude_code(
    deployment: Deployment, model: str | None, url: str | None, key: str | None, as_json: bool
) -> None:
    """Print the shell exports that Claude Code needs.

    They send all of its requests, background ones too, to one model, tell it the model's window if that is
    known and at least 64,000 tokens, and make it do auto mode's safety check itself. Notes go to stderr.

    \b
    eval "$(gateway connect claude-code --key "$(gateway keys create default)")"
    claude
    """
    base_url = _base_url(deployment, url)
    model, window = _model_and_window(deployment, model)
    key = (key or "").strip() or deployment.settings.api_key
    if not key:
        _note(f"Replace {_NO_KEY}, or give --key; `{deployment.command} keys create ORG` makes a key.")
    if problem := window and claude_code.window_problem(window):
        _note(f"{model}: a window of {problem}")
    variables = claude_code.environment(base_url, key or _NO_KEY, model, window)
    if as_json:
        output.print_json({"env": variables})
    else:
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))


def _base_url(deployment: Deployment, given: str | None) -> str:
    from marshmallow import ValidationError

    from gateway.config.fields import BaseUrl

    settings, prefix = deployment.settings, deployment.url_prefix
    try:
        url = BaseUrl().deserialize(given or settings.url)
    except ValidationError:
        raise click.BadParameter("Must be like https://gateway.example.com.", param_hint="--url") from None
    if deployment.is_mounted and not (given or settings.public_url):
        _note(f"{url} is a guess at your app's address; give --url, or set public_url.")
    # Claude Code adds /v1/messages itself.
    return url.removesuffix("/v1/messages").removesuffix("/v1").removesuffix(prefix) + prefix


def _model_and_window(deployment: Deployment, asked: str | None) -> tuple[str, int | None]:
    from gateway.routing.catalogue import Catalogue

    settings = deployment.settings
    if not settings.backends:  # on a client's machine, there is nothing to look the model up in
        if model := asked or settings.default_model:
            return model, None
        raise click.UsageError("No back end is configured here, so give --model.")
    catalogue = Catalogue(settings)
    catalogue.refresh(wait=_WAIT_FOR_WINDOWS)
    found = catalogue.resolve(asked)
    serving = [backend for backend in found.backends if settings.backends[backend].enabled]
    windows = filter(None, (catalogue.window(found, backend) for backend in serving))
    return asked or found.id, min(windows, default=None)


def _note(text: str) -> None:
    click.echo(text, err=True)
