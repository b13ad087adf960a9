"""Gathers settings from the environment and the TOML file, and words what is wrong with them."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marshmallow import ValidationError

from gateway.config.fields import problems
from gateway.config.schema import SettingsSchema
from gateway.config.settings import Settings
from gateway.errors import SettingsError

VARIABLES = {
    "GATEWAY_BACKEND_URL": "backends.default.url",
    "GATEWAY_BACKEND_KEY": "backends.default.key",
    "GATEWAY_BACKEND_KIND": "backends.default.kind",
    "GATEWAY_BACKEND_API": "backends.default.api",
    "GATEWAY_BACKEND_MASK": "backends.default.mask",
    "GATEWAY_BACKEND_CONCURRENCY": "backends.default.concurrency",
    "GATEWAY_MODEL": "default_model",
    "GATEWAY_ALIASES": "aliases",
    "GATEWAY_API_KEY": "api_key",
    "GATEWAY_SECRET": "secret",
    "GATEWAY_ADMIN_SECRET": "admin_secret",
    "GATEWAY_METRICS_TOKEN": "metrics_token",
    "GATEWAY_CONCURRENCY": "limits.concurrency",
    "GATEWAY_REQUESTS_PER_MINUTE": "limits.requests_per_minute",
    "GATEWAY_TOKENS_PER_MINUTE": "limits.tokens_per_minute",
    "GATEWAY_NEW_TENANT_BUDGET": "new_tenants.monthly_budget",
    "GATEWAY_NEW_TENANT_CREDIT": "new_tenants.credit",
    "GATEWAY_RETENTION_DAYS": "retention_days",
    "GATEWAY_CONNECT_TIMEOUT": "timeouts.connect",
    "GATEWAY_FIRST_TOKEN_TIMEOUT": "timeouts.first_token",
    "GATEWAY_SILENCE_TIMEOUT": "timeouts.silence",
    "GATEWAY_CLIENT_TIMEOUT": "client_timeout",
    "GATEWAY_PING_INTERVAL": "ping_interval",
    "GATEWAY_KEEP_ALIVE_AFTER": "keep_alive_after",
    "GATEWAY_SHUTDOWN_GRACE": "shutdown_grace",
    "GATEWAY_REQUEST_MEMORY": "request_memory",
    "GATEWAY_SEARCH_KIND": "search.kind",
    "GATEWAY_SEARCH_URL": "search.url",
    "GATEWAY_SEARCH_KEY": "search.key",
    "GATEWAY_SEARCH_PRICE": "search.price",
    "GATEWAY_QUEUE": "queue",
    "GATEWAY_QUEUE_TIMEOUT": "queue_timeout",
    "GATEWAY_CORS_ORIGINS": "cors_origins",
    "GATEWAY_PUBLIC_URL": "public_url",
    "GATEWAY_HOST": "host",
    "PORT": "port",
    "WEB_CONCURRENCY": "workers",
    "DATABASE_URL": "database_url",
    "GATEWAY_DATABASE_URL": "database_url",
}
_DEFAULTS = {"database_url": "sqlite:///gateway.db"}
_HEROKU_DEFAULTS = {"host": "0.0.0.0", "keep_alive_after": 20}  # its router waits 30 s for a first byte
_REFERENCE = re.compile(r"\$\{(\w+)\}")

Config = Mapping[str, Any] | str | os.PathLike[str]

pinned_files: dict[Path, dict[str, Any]] = {}
"""Contents that are used in place of these files'. The server keeps its running settings here."""


def load_settings(
    config: Config | None = None, environ: Mapping[str, Any] = os.environ, app_config: Mapping[str, Any] = {}
) -> Settings:
    """Settings from a mapping or TOML file; without one, from the variables and `GATEWAY_CONFIG`.

    A Flask app's GATEWAY_… settings win over the environment's. Its DATABASE_URL is its own affair.
    """
    ours = {name: value for name, value in app_config.items() if name.startswith("GATEWAY_")}
    given = {
        name: value.strip() if isinstance(value, str) else value
        for name, value in {**environ, **ours}.items()
    }
    environ = {name: value for name, value in given.items() if value not in ("", None)}
    variables = {} if config is not None else {n: path for n, path in VARIABLES.items() if n in environ}
    source = config if config is not None else environ.get("GATEWAY_CONFIG", {})
    written = source if isinstance(source, Mapping) else _contents(Path(source).expanduser())
    if config is None:
        _refuse_misspelt(environ.keys() - _REFERENCE.findall(repr(written)))

    data = _DEFAULTS | (_HEROKU_DEFAULTS if "DYNO" in environ else {}) | _expand(written, environ)
    if not isinstance(source, Mapping):
        _anchor_tokenizers(data.get("models"), Path(source).expanduser().parent)
    for name, path in variables.items():
        _put(data, path, environ[name])
    try:
        settings: Settings = SettingsSchema().load(data)
    except ValidationError as error:
        names = {path: name for name, path in variables.items()}
        if any(path.startswith("backends.") for path in names):
            names["backends.default.url"] = "GATEWAY_BACKEND_URL"
        if any(path.startswith("search.") for path in names):
            names |= {"search.url": "GATEWAY_SEARCH_URL", "search.key": "GATEWAY_SEARCH_KEY"}
        lines = (
            f"{names.get(path.removesuffix('.0'), path)}: {why}" for path, why in problems(error.messages)
        )
        raise SettingsError("\n".join(lines)) from None
    if "DYNO" in environ and settings.database_url.startswith("sqlite"):
        raise SettingsError(
            "DATABASE_URL: a SQLite file on a dyno would lose all keys and credit at each restart. "
            "Add PostgreSQL: heroku addons:create heroku-postgresql"
        )
    return settings


def read_config_file() -> dict[Path, dict[str, Any]]:
    """What the file that `GATEWAY_CONFIG` names says now, as an entry for `pinned_files`."""
    name = os.environ.get("GATEWAY_CONFIG", "").strip()
    return {(path := Path(name).expanduser()): _read_file(path)} if name else {}


def _contents(path: Path) -> dict[str, Any]:
    return pinned_files[path] if path in pinned_files else _read_file(path)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: {error}") from None


def _anchor_tokenizers(models: Any, folder: Path) -> None:
    for model in models.values() if isinstance(models, dict) else ():
        if isinstance(model, dict) and isinstance(model.get("tokenizer"), str):
            model["tokenizer"] = str(folder / Path(model["tokenizer"]).expanduser())


def _expand(value: Any, environ: Mapping[str, str], path: str = "") -> Any:
    """A copy in which each `${NAME}` is that variable's value."""
    if isinstance(value, Mapping):
        return {key: _expand(inner, environ, f"{path}.{key}") for key, inner in value.items()}
    if isinstance(value, list):
        return [_expand(inner, environ, path) for inner in value]
    if not isinstance(value, str):
        return value
    try:
        return _REFERENCE.sub(lambda reference: str(environ[reference[1]]), value)
    except KeyError as missing:
        raise SettingsError(f"{path[1:]}: the variable {missing.args[0]} is not set") from None


def _put(data: dict[str, Any], path: str, value: Any) -> None:
    *tables, key = path.split(".")
    for table in tables:
        data = data.setdefault(table, {})
        if not isinstance(data, dict):
            raise SettingsError(f"{table}: Must be a table.")
    data[key] = value


def _refuse_misspelt(names: set[str]) -> None:
    """Only near misses: Kubernetes, CGI and others also set variables that start with GATEWAY_."""
    ours = [name.removeprefix("GATEWAY_") for name in (*VARIABLES, "GATEWAY_CONFIG") if "GATEWAY_" in name]
    for name in sorted(names):
        prefix, _, rest = name.upper().partition("_")
        meant = difflib.get_close_matches(rest, ours, 1, 0.8) if prefix == "GATEWAY" else []
        if meant and name != f"GATEWAY_{meant[0]}":
            raise SettingsError(f"{name}: Unknown setting. Did you mean GATEWAY_{meant[0]}?")
