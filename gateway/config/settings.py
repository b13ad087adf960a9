"""Checked settings, as the rest of the gateway reads them. docs/configuration.md explains each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from gateway.money import Price

ApiName = Literal["messages", "chat", "responses"]  # the registry: each names a package in gateway.apis
API_NAMES: tuple[str, ...] = get_args(ApiName)

NO_RESPONSES = "responses_api"  # learnt of a back end that turns out to have only Chat Completions


@dataclass(frozen=True, slots=True)
class Profile:
    """What one kind of back end takes and how it answers. The defaults are the `generic` kind."""

    kind: str = "generic"
    api: ApiName = "chat"
    prefers_responses: bool = False
    hosted: bool = False
    key_header: str = "authorization"
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    stream_options: bool = True
    top_k: bool = False
    seed_field: str = "seed"
    efforts: Sequence[str] = ("low", "medium", "high")
    thinking_off: Mapping[str, Any] = field(default_factory=dict)
    reasoning_back: Literal[
        "none", "reasoning", "reasoning_content", "reasoning_details", "thought_signature"
    ] = "none"
    reasoning_demanded: bool = False
    reasoning_hidden: bool = False
    reasoning_counted_apart: bool = False
    stop_limit: int = 0
    system_messages: Literal["anywhere", "leading", "none"] = "leading"
    alternate_roles: bool = False
    forced_tool: Literal["named", "required", "without_thinking", "response_format"] = "named"
    responses_via_chat: bool = False
    tool_ids: Literal["any", "max_40", "exactly_9"] = "any"
    schema_drop: Sequence[str] = ()
    schema_needs_properties: bool = False
    response_format: Literal["json_schema", "json_object"] = "json_schema"
    caches_when_told: Sequence[str] = ()
    pdf_files: bool = False
    prefill: Literal["as_is", "continue_final_message", "prefix", "instruct"] = "as_is"
    prefill_echoed: Literal["never", "unstreamed", "always"] = "never"
    prefill_path: str = ""
    count_paths: Sequence[str] = ()
    text_calls: bool = True
    unopened_thinking: bool = False
    truncates_silently: bool = False
    server_tools: bool = False
    document_blocks: bool = True

    @property
    def is_anthropic(self) -> bool:
        """As opposed to a server that imitates its API."""
        return self.kind == "anthropic"

    @property
    def may_be_anthropic(self) -> bool:
        """A server of no known kind may be a proxy in front of it."""
        return self.kind in ("anthropic", "generic")


@dataclass(frozen=True, slots=True)
class Timeouts:
    connect: float = 5
    first_token: float = 600
    silence: float = 600


@dataclass(frozen=True, slots=True)
class Limits:
    """For an organisation that has none of its own."""

    concurrency: int = 8
    requests_per_minute: int = 600
    tokens_per_minute: int | None = None


@dataclass(frozen=True, slots=True)
class NewTenants:
    """What an organisation starts with when a host app's `authenticate` first names it."""

    monthly_budget: int | None = None
    credit: int | None = None


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    url: str = field(repr=False)
    keys: Sequence[str] = field(repr=False)
    api: str
    profile: Profile
    timeouts: Timeouts
    mask: bool
    enabled: bool
    concurrency: int | None
    headers: Mapping[str, str] = field(repr=False)
    body: Mapping[str, Any]
    bare_signer: str | None = None  # the one back end of its API whose opaque state reaches clients unwrapped
    prefers_responses: bool = False
    overrides: Mapping[str, Any] | None = None  # the `profile` setting, if the kind is yet to be recognised

    def api_for(self, client_api: str, unsupported: Collection[str] = ()) -> str:
        """The API in which it is asked, for a client that speaks `client_api`."""
        if self.prefers_responses and client_api != "chat" and NO_RESPONSES not in unsupported:
            return "responses"
        return self.api


@dataclass(frozen=True, slots=True)
class Model:
    id: str
    backends: Mapping[str, str]  # each back end's name, and its own name for this model
    window: int | None = None
    max_output: int = 32_768
    vision: bool = True
    price: Price | None = None
    fallbacks: Sequence[str] = ()
    tokenizer: str | None = None
    vision_model: str | None = None
    long_context_model: str | None = None


@dataclass(frozen=True, slots=True)
class Search:
    kind: str
    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    price: int = 0  # of a thousand searches


@dataclass(frozen=True, slots=True)
class Settings:
    backends: Mapping[str, Backend]
    models: Mapping[str, Model]
    aliases: Mapping[str, str]
    default_model: str | None
    limits: Limits
    new_tenants: NewTenants
    retention_days: int | None
    masking_off: Sequence[str]
    masking_patterns: Mapping[str, str]
    database_url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    secret: str | None = field(repr=False)
    admin_secret: str | None = field(repr=False)
    metrics_token: str | None = field(repr=False)
    host: str
    port: int
    workers: int
    public_url: str | None
    ping_interval: float
    keep_alive_after: float | None
    client_timeout: float
    shutdown_grace: float
    request_memory: int  # MiB
    queue: Literal["agents", "all", "none"]
    queue_timeout: float
    cors_origins: Sequence[str]
    search: Search | None

    @property
    def url(self) -> str:
        """Where clients reach the gateway, as far as it can know."""
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        return self.public_url or f"http://{authority(host, self.port)}"


def authority(host: str, port: int) -> str:
    """As a URL writes them: an IPv6 address goes in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
