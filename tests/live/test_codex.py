"""The real Codex, with nothing but what `gateway connect codex` prints, on a scripted Chat back end."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from scripts import live_tools
from tests.live.conftest import installed
from tests.support.backend import Says, call, refuses
from tests.support.server import KEY

pytestmark = pytest.mark.live

QUIET = "check_for_update_on_startup = false\nanalytics.enabled = false\n"


@pytest.fixture
def codex(tmp_path):
    """`codex(server, *args)` runs `codex exec *args` in a new home, and returns its events."""

    def run(server, *args):
        (home := tmp_path / ".codex").mkdir()
        (home / "config.toml").write_text(QUIET)
        (home / "gateway.config.toml").write_text(server.cli("connect", "codex", "--key", KEY))
        options = [
            "--profile",
            "gateway",
            "--skip-git-repo-check",
            "--json",
            "--sandbox",
            "danger-full-access",
        ]
        finished = subprocess.run(
            [installed(live_tools.CODEX), "exec", *options, *args],
            cwd=tmp_path,
            env={"HOME": str(tmp_path), "PATH": f"{Path(shutil.which('node')).parent}:{os.defpath}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert finished.stdout, f"Codex ended with status {finished.returncode}: {finished.stderr}"
        return [json.loads(line) for line in finished.stdout.splitlines()]

    return run


def said(events):
    return [event["item"]["text"] for event in events if event.get("item", {}).get("type") == "agent_message"]


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def test_a_tool_loop(codex, gateway, backend, tmp_path):
    (note := tmp_path / "note.txt").write_text("size = 1\n")
    turns = [
        Says({"reasoning": "Look first."}, call("exec_command", json.dumps({"cmd": "cat note.txt"}))),
        Says(call("exec_command", json.dumps({"cmd": "echo 'size = 둘' > note.txt"}))),
        Says("Changed."),
    ]
    backend.script = lambda body: turns[len(results(body))]
    assert said(codex(gateway, "Change the size.")) == ["Changed."]
    assert (note.read_text(), "size = 1" in results(backend.sent)[0]) == ("size = 둘\n", True)
    last = backend.sent["messages"]
    assert all(body["messages"] == last[: len(body["messages"])] for body in backend.bodies)


def test_pings_keep_it_waiting(codex, serve, backend):
    def slowly(body):
        threading.Timer(3, (ready := threading.Event()).set).start()
        return Says("At ", ready, "last.")

    backend.script, impatience = slowly, "model_providers.gateway.stream_idle_timeout_ms=1500"
    assert said(codex(serve(GATEWAY_PING_INTERVAL=0.2), "--config", impatience, "Hello")) == ["At last."]
    assert len(backend.seen) == 1


def test_it_understands_an_overflow(codex, gateway, backend):
    backend.script = refuses("no room", type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=8192)
    last = codex(gateway, "Hello")[-1]
    assert (last["type"], len(backend.seen)) == ("turn.failed", 1)
    assert "context" in last["error"]["message"]


def test_its_live_search_is_the_gateway_s(codex, serve, backend, search):
    backend.script = lambda body: (
        Says("At two.") if results(body) else Says(call("web_search", '{"query": "tides"}'))
    )
    server = serve(GATEWAY_SEARCH_URL=search.url)
    events = codex(server, "--config", 'web_search="live"', "When is high water?")
    searches = [event["item"] for event in events if event.get("item", {}).get("type") == "web_search"]
    assert (said(events), searches[-1]["query"], search.queries) == (["At two."], "tides", ["tides"])
    assert events[0]["thread_id"] in server.cli("usage", "report", "--by", "session")
