"""`gateway serve`."""

import os
import sys

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("gunicorn_options", nargs=-1, type=click.UNPROCESSED)
def serve(gunicorn_options: tuple[str, ...]) -> None:
    """Run the server. Any options go to gunicorn."""
    gunicorn = [sys.executable, "-m", "gunicorn", "--config", "python:gateway.server.config"]
    os.execv(sys.executable, [*gunicorn, *gunicorn_options, "gateway:create_app()"])
