"""The real Claude Code, with nothing but what `gateway connect claude-code` prints."""

import json
import shlex

import pytest

from tests.support.backend import Says, call

pytestmark = pytest.mark.live

WINDOW = 64_000  # the smallest that is passed on


def exports_of(server):
    lines = server.cli("connect", "claude-code").splitlines()
    return dict(shlex.split(line)[1].split("=", 1) for line in lines)


def test_the_exports_get_a_task_done(claude, serve, backend, tmp_path):
    (tmp_path / "note.txt").write_text("The word is marzipan.")

    def script(body):
        if results := [message["content"] for message in body["messages"] if message["role"] == "tool"]:
            return Says(f"It says: {results[0]}")
        return Says(call("Read", json.dumps({"file_path": f"{tmp_path}/note.txt"})), finish="tool_calls")

    backend.script, backend.models = script, [{"id": "small", "max_model_len": WINDOW}]
    result = claude(tmp_path, exports_of(serve()), "Read note.txt")

    assert "marzipan" in result["result"]
    assert result["modelUsage"]["small"]["contextWindow"] == WINDOW


@pytest.mark.parametrize("tier", ["opus", "sonnet", "haiku"])
def test_every_tier_of_model_is_served(claude, gateway, backend, tmp_path, tier):
    result = claude(tmp_path, exports_of(gateway), "--model", tier, "Say hello")

    assert result["result"] == "Hello."
    assert {body["model"] for body in backend.bodies} == {"small"}


def test_the_json_is_a_settings_file(claude, gateway, tmp_path):
    settings = tmp_path / "settings.json"
    settings.write_text(gateway.cli("connect", "claude-code", "--json"))
    result = claude(tmp_path, {"ANTHROPIC_BASE_URL": gateway.url}, "--settings", settings, "Say hello")

    assert result["result"] == "Hello."
    assert list(result["modelUsage"]) == ["small"]


def test_auto_mode_has_the_model_check_a_command(claude, gateway, backend, tmp_path):
    def script(body):
        if "tools" not in body:
            return Says("<block>no</block>")
        if any(message["role"] == "tool" for message in body["messages"]):
            return Says("Done.")
        return Says(call("Bash", json.dumps({"command": "sh -c 'echo hi > made.txt'"})), finish="tool_calls")

    backend.script = script
    result = claude(tmp_path, exports_of(gateway), "--permission-mode", "auto", "Make made.txt")

    checks = [body for body in backend.bodies if "tools" not in body]
    assert any("echo hi" in json.dumps(body) for body in checks)
    assert result["permission_denials"] == []
    assert (tmp_path / "made.txt").read_text() == "hi\n"
