"""The lines that tell the operator what is running, and how to make a first request."""

import json
import os
import shlex
import sys

from gateway.accounts import Accounts
from gateway.accounts.directory import DEFAULT_ORGANISATION
from gateway.config import Settings
from gateway.config.settings import authority

_REQUEST = json.dumps({"max_tokens": 100, "messages": [{"role": "user", "content": "Say hello."}]})


def welcome(settings: Settings, accounts: Accounts, address: tuple[str, int] | str, scheme: str) -> str:
    """`address` is the listening socket's own, since gunicorn's --bind overrides the settings."""
    if settings.public_url:
        url = place = target = settings.public_url
    elif isinstance(address, str):
        url, place = f"{scheme}://localhost", f"unix:{address}"
        target = f"--unix-socket {shlex.quote(address)} {url}"
    else:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
        url = place = f"{scheme}://{authority(host, address[1])}"
        target = shlex.quote(url)

    lines = [f"messages-gateway is serving at {place}"]
    for name, backend in settings.backends.items():
        state = "disabled" if not backend.enabled else "masked" if backend.mask else "not masked"
        # A generic one may yet be recognised.
        kind = "" if backend.profile.kind == "generic" else f" ({backend.profile.kind})"
        lines.append(f"  back end {name}{kind}: {state}")
    # These cannot be refused as misspelt, because other programs set them too.
    for guessed, meant in (("GATEWAY_PORT", "PORT"), ("GATEWAY_WORKERS", "WEB_CONCURRENCY")):
        if os.environ.get(guessed, "").strip().isdigit() and meant not in os.environ:
            lines.append(f"  {guessed} is not a setting; did you mean {meant}?")
    if settings.admin_secret:
        lines.append(f"  console: {url}/admin")
    remark, key = _key_for_curl(settings, accounts)
    curl = f"curl {target}/v1/messages -H \"x-api-key: {key}\" -d '{_REQUEST}'"
    return "\n".join([*lines, "", remark, "", f"  {curl}", ""])


def _key_for_curl(settings: Settings, accounts: Accounts) -> tuple[str, str]:
    """A remark, and what a shell turns into a key. Only a terminal is shown one: all else is a log."""
    if settings.api_key and settings.api_key == os.environ.get("GATEWAY_API_KEY", "").strip():
        return "Try it from a shell in which GATEWAY_API_KEY is set:", "$GATEWAY_API_KEY"
    may_show_key = sys.stderr.isatty() and not settings.api_key
    if may_show_key and (key := accounts.directory.create_first_key()):
        return f"Your first API key, shown only this once: {key}", key
    create = f"{shlex.quote(sys.executable)} -m gateway keys create {DEFAULT_ORGANISATION}"
    if accounts.database.is_sqlite:  # its URL holds no password, and makes any folder right
        database = shlex.quote(settings.database_url)
        return "This makes a new key and tries it:", f"$(DATABASE_URL={database} {create})"
    return "In a shell with the same settings, this makes a new key and tries it:", f"$({create})"
