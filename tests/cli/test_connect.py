import json
import subprocess
import sys
import tomllib

import pytest

from tests.support.server import KEY

MODEL_VARIABLES = ["ANTHROPIC_MODEL", *(f"ANTHROPIC_DEFAULT_{t}_MODEL" for t in ("OPUS", "SONNET", "HAIKU"))]


@pytest.fixture
def connect(cli, backend):
    cli.variables |= {"GATEWAY_BACKEND_URL": backend.url, "GATEWAY_API_KEY": "sk-mine", "PORT": "9000"}
    return lambda *options: cli.json("connect", "claude-code", *options)["env"]


def test_the_defaults_come_from_the_deployment(connect, backend, tmp_path):
    backend.models = [{"id": "qwen", "max_model_len": 131_072}]
    assert connect() == dict.fromkeys(MODEL_VARIABLES, "qwen") | {
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9000",
        "ANTHROPIC_AUTH_TOKEN": "sk-mine",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "131072",
        "CLAUDE_CODE_AUTO_MODE_SERVER": "0",
    }
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("window", [None, 32_768])
def test_an_unknown_or_tight_window_is_not_passed_on(cli, connect, backend, window):
    backend.models = [{"id": "qwen", "max_model_len": window}]
    assert "CLAUDE_CODE_MAX_CONTEXT_TOKENS" not in connect()
    assert ("tight" in cli.run("connect", "claude-code").stderr) == bool(window)


def test_a_url_is_put_as_claude_code_wants_it(cli, connect):
    assert connect("--url", "https://llm.example/v1/")["ANTHROPIC_BASE_URL"] == "https://llm.example"
    assert "--url" in cli.error("connect", "claude-code", "--url", "llm.example")


def test_an_unknown_model_is_refused(cli, connect):
    assert "no model named 'huge'" in cli.error("connect", "claude-code", "--model", "huge")


def test_without_a_key_the_user_is_told_how_to_get_one(cli):
    result = cli.run("connect", "claude-code", "--model", "qwen")
    assert "ANTHROPIC_AUTH_TOKEN=put-your-key-here" in result.stdout
    assert "keys create" in result.stderr


def test_without_settings_the_model_must_be_given(cli):
    assert "--model" in cli.error("connect", "claude-code")


def test_a_shell_reads_the_exports_back_unchanged(cli):
    command = "connect", "claude-code", "--model", "it's $(echo x); `echo y`", "--key", 'a "b" \\c'
    show = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    exported = json.loads(subprocess.check_output(["sh", "-c", cli(*command) + show]))
    assert exported.items() >= cli.json(*command)["env"].items()


def test_codex_gets_its_settings(cli, connect, backend):
    backend.models = [{"id": 'qwen "3"', "max_model_len": 32_768}]
    provider = {"name": "gateway", "base_url": "http://127.0.0.1:9000/v1", "wire_api": "responses"}
    assert tomllib.loads(cli("connect", "codex")) == {
        "model": 'qwen "3"',
        "model_provider": "gateway",
        "model_context_window": 32_768,
        "model_providers": {"gateway": provider | {"env_key": "GATEWAY_API_KEY"}},
    }
    assert cli.json("connect", "codex") == tomllib.loads(cli("connect", "codex"))
    with_key = tomllib.loads(cli("connect", "codex", "--key", "sk-hers"))["model_providers"]["gateway"]
    assert with_key == provider | {"http_headers": {"Authorization": "Bearer sk-hers"}}


def test_a_client_s_machine_asks_the_gateway(cli, serve, backend):
    backend.models = [{"id": "tiny"}, {"id": "small", "max_model_len": 131_072}]
    server = serve()
    remote = "--url", f"{server.url}/v1/", "--key", KEY
    variables = cli.json("connect", "claude-code", *remote)["env"]
    assert (variables["ANTHROPIC_MODEL"], variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) == ("small", "131072")
    assert tomllib.loads(cli("connect", "codex", *remote, "--model", "tiny"))["model"] == "tiny"
    assert cli.json("models", *remote) == json.loads(server.cli("models", "--json"))
    assert "no model named 'huge'" in cli.error("connect", "codex", *remote, "--model", "huge")
    assert "HTTP 401" in cli.error("models", "--url", server.url, "--key", "sk-wrong")
    server.kill()
    assert "Cannot ask" in cli.error("connect", "codex", *remote)
    assert tomllib.loads(cli("connect", "codex", *remote, "--model", "huge"))["model"] == "huge"


def test_models_are_listed_with_their_sizes(cli, connect, backend):
    backend.models = [{"id": "qwen", "max_model_len": 8192}, {"id": "tiny"}]
    rows = [line.split() for line in cli("models").splitlines()[1:]]
    assert rows == [["qwen", "8192", "32768", "yes"], ["tiny", "-", "32768", "-"]]
