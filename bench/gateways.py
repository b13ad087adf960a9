"""Starts this gateway or a peer on a core of its own, and reads what its processes use."""

import asyncio
import contextlib
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from bench.backend import HOST, Backend
from gateway.accounts import Accounts
from gateway.config import load_settings
from tests.support.server import BACKEND_KEY, GUNICORN, KEY, Server, eventually, free_port

OURS = "messages-gateway"
OURS_PLAIN = "unmasked, no token limit"
PEERS = Path(os.environ.get("PEERS") or Path.home() / ".cache/gateway-peers")
CORES = sorted(os.sched_getaffinity(0))
GATEWAY_CORE, DRIVER_CORE = CORES[0], CORES[-1]

Start = Callable[[Path, str], Server]  # from a folder of its own and the back end's URL

_PINNED = ["taskset", "--cpu-list", str(GATEWAY_CORE)]

# Limits are counted and checked as always, but too high to refuse anything.
_OUR_SETTINGS = """
limits = {{ concurrency = 10_000, requests_per_minute = 10_000_000 }}
search = {{ url = "{url}" }}
backends.own = {{ url = "{url}", key = "{key}", mask = {mask} }}
backends.hosted = {{ url = "{url}", key = "{key}", mask = true }}
models.bench = {{ backends = "own", price = {{ input = 1, output = 2 }} }}
models.endless = {{ backends = "own", max_output = 1_000_000_000 }}
models.masked = {{ backends = "hosted", price = {{ input = 1, output = 2 }} }}
"""
_SWITCHYARD_ROUTES = """
schema_version = 1
llm_clients.replay = {{ format = "openai_chat", base_url = "{url}", api_key_env = "KEY", max_retries = 0 }}
targets.bench = {{ id = "bench", llm_client = "replay" }}
routes.bench = {{ id = "bench", type = "passthrough", target = "bench" }}
"""
# Without these, LiteLLM reports home and fetches data at its start.
_LITELLM_OFFLINE = (
    *("DO_NOT_TRACK", "HF_HUB_OFFLINE", "AWS_EC2_METADATA_DISABLED", "LITELLM_TELEMETRY_DISABLED"),
    *("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "LITELLM_LOCAL_BLOG_POSTS"),
    *("LITELLM_LOCAL_AUTOROUTER_PRESETS", "LITELLM_LOCAL_POLICY_TEMPLATES"),
)


def ours(folder: Path, url: str, own_is_masked: bool = False, **variables: object) -> Server:
    settings = folder / "gateway.toml"
    settings.write_text(_OUR_SETTINGS.format(url=url, key=BACKEND_KEY, mask=json.dumps(own_is_masked)))
    return Server(folder, [*_PINNED, *GUNICORN], GATEWAY_CONFIG=settings, **variables)


def ours_with_everything_on(folder: Path, url: str) -> Server:
    return ours(folder, url, own_is_masked=True, GATEWAY_TOKENS_PER_MINUTE=10**11)


def _litellm(folder: Path, url: str) -> Server:
    """At its quickest: one worker in production mode, with no database, retries or logs."""
    model = {"model": "hosted_vllm/bench", "api_base": url, "api_key": BACKEND_KEY}
    model_info = {"mode": "chat", "max_input_tokens": 200_000, "max_output_tokens": 64_000}
    prices = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.002}
    settings = {
        "model_list": [{"model_name": "bench", "litellm_params": model | prices, "model_info": model_info}],
        "general_settings": {"master_key": KEY, "disable_spend_logs": True, "disable_error_logs": True},
        "litellm_settings": {"telemetry": False, "num_retries": 0},
        "router_settings": {"disable_cooldowns": True, "num_retries": 0},
    }
    logs = {"version": 1, "loggers": {"uvicorn.access": {"level": "ERROR"}}}
    (folder / "litellm.yaml").write_text(json.dumps(settings))
    (folder / "logs.json").write_text(json.dumps(logs))
    port = free_port()
    command = [PEERS / "litellm/bin/litellm", "--config=litellm.yaml", "--log_config=logs.json"]
    command += [f"--host={HOST}", f"--port={port}", "--num_workers=1"]
    offline = dict.fromkeys(_LITELLM_OFFLINE, "true")
    return _peer(folder, command, PORT=port, LITELLM_MODE="PRODUCTION", LITELLM_LOG="ERROR", **offline)


def _switchyard(folder: Path, url: str) -> Server:
    (folder / "routes.toml").write_text(_SWITCHYARD_ROUTES.format(url=url))
    port = free_port()
    serve = f"from switchyard_rust.server import Server; kept = Server('routes.toml', {port})"
    command = [PEERS / "switchyard/bin/python", "-c", f"{serve}; import signal; signal.pause()"]
    quiet = {"RUST_LOG": "error", "OTEL_SDK_DISABLED": "true"}
    return _peer(folder, command, PORT=port, KEY=BACKEND_KEY, TOKIO_WORKER_THREADS=1, **quiet)


def _peer(folder: Path, command: list[Any], **variables: object) -> Server:
    own = {"HOME": folder, "PATH": os.defpath, "DATABASE_URL": None, "GATEWAY_API_KEY": None}
    return Server(folder, [*_PINNED, *command], cwd=folder, **own | variables)


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    start: Start

    @functools.cached_property
    def version(self) -> str | None:
        """None where it is not installed."""
        python = PEERS / self.name.lower() / "bin/python"
        if not python.exists():
            return None
        ask = f"from importlib.metadata import version; print(version({self.package!r}))"
        return subprocess.check_output([python, "-I", "-c", ask], env={}, text=True, timeout=60).strip()


_PEERS = Peer("LiteLLM", "litellm", _litellm), Peer("Switchyard", "nemo-switchyard", _switchyard)


def installed_peers() -> list[Peer]:
    return [peer for peer in _PEERS if peer.version]


def contenders() -> dict[str, Start]:
    return {OURS: ours_with_everything_on, OURS_PLAIN: ours} | {
        peer.name: peer.start for peer in installed_peers()
    }


class Running:
    """A gateway with every process that it has started."""

    def __init__(self, server: Server) -> None:
        self.server, self.url = server, server.url
        self.master = psutil.Process(server.process.pid)

    def cpu_seconds(self) -> float:
        """User and system time, with that of children that have ended."""
        return sum(sum(times[:4]) for times in self._of_each(psutil.Process.cpu_times))

    def memory_mib(self) -> float:
        """Resident memory. Pages that processes share count for each of them."""
        return sum(memory.rss for memory in self._of_each(psutil.Process.memory_info)) / 2**20

    def accounts(self) -> contextlib.closing[Accounts]:
        return contextlib.closing(Accounts(load_settings(environ=self.server.environment)))

    async def settled(self) -> None:
        """Wait until it is idle, so that no worker's start counts as the cost of a request."""
        for _ in range(100):
            before = self.cpu_seconds()
            await asyncio.sleep(0.2)
            if self.cpu_seconds() - before < 0.02:
                return
        raise RuntimeError("The gateway is busy with nothing to do.")

    def is_listening(self) -> bool:
        if self.server.process.poll() is not None:
            raise RuntimeError(f"The gateway stopped:\n{self.server.log}")
        return any(each.status == psutil.CONN_LISTEN for each in self.master.net_connections("tcp4"))

    def _of_each(self, read: Callable[[psutil.Process], Any]) -> list[Any]:
        readings = []
        for process in (self.master, *self.master.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                readings.append(read(process))
        return readings


@contextlib.asynccontextmanager
async def running(backend: Backend, start: Start = ours, **variables: object) -> AsyncIterator[Running]:
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder:
        server = start(Path(folder), f"{backend.url}/v1", **variables)
        try:
            gateway = Running(server)
            await asyncio.to_thread(eventually, gateway.is_listening, 120)
            yield gateway
        finally:
            server.kill()
