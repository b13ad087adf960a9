"""The group above all commands: it loads them, hands them their deployment and words their failures."""

import contextlib
import errno
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from gateway.cli.deployment import Deployment
from gateway.errors import GatewayError, InvalidFields, SettingsError


class Root(click.Group):
    """Each of `modules` is in this package, and holds a command of its own name."""

    def __init__(
        self, name: str, modules: Sequence[str], deployment: Callable[[], Deployment], help: str
    ) -> None:
        super().__init__(name, help=help)
        self._modules, self._deployment = modules, deployment

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        command: click.Command = getattr(importlib.import_module(f"gateway.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with contextlib.closing(self._deployment()) as ctx.obj:
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()  # at exit, a failure to write could no longer be handled
        except click.UsageError as error:
            if error.ctx and error.message == error.ctx.get_help():  # a group that was given no command
                raise
            raise _Misuse(
                f"{error.format_message()} See `{(error.ctx or ctx).command_path} --help`."
            ) from None
        except (GatewayError, SettingsError, UnicodeError) as error:
            if isinstance(error, InvalidFields):
                lines = (
                    f"Invalid {name.replace('_', '-')}: {' '.join(why)}" for name, why in error.fields.items()
                )
                raise _Misuse(" ".join(lines)) from None
            raise click.ClickException(_reason(error)) from None
        except OSError as error:
            if error.errno == errno.EPIPE:  # the reader has had enough; click exits quietly
                raise
            if error.errno == errno.ENOSPC:  # or Python would try to write the rest again
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise click.ClickException(str(error)) from None


class _Misuse(click.ClickException):
    exit_code = click.UsageError.exit_code


def _reason(error: Exception) -> str:
    if reason := isinstance(error, GatewayError) and getattr(error, "reason", None):
        return f"Cannot use the database (DATABASE_URL): {reason}"
    if isinstance(error, UnicodeError):
        return f"Some text does not fit the encoding; use UTF-8 ({error})."
    return " ".join(str(error).splitlines())
