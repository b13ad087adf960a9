import contextlib
import json
import threading

import pytest

from tests.support import backend as fake
from tests.support.anthropic_backend import FakeAnthropic, Replies, signed
from tests.support.backend import Answers, Says, call, refuses
from tests.support.server import BACKEND_KEY, free_port


def healthy(body):
    if "tools" in body:
        return Says(call("get_weather", '{"city": "Paris"}'), finish="tool_calls")
    if "response_format" in body:
        return Says('{"city": "Paris"}')
    thinks = body.get("reasoning_effort", "none") != "none"
    return Says({"reasoning_content": "Hm."}, "391") if thinks else Says("Hello.")


def when(field, answer):
    return lambda body: answer if field in body else healthy(body)


@pytest.fixture
def doctor(cli, backend, tmp_path):
    """Runs it, with TOML text if given, and returns what is not ok: {check: "status: detail fix"}."""
    backend.script, backend.models = healthy, [{"id": "small", "max_model_len": 131_072}]
    cli.variables |= {"GATEWAY_BACKEND_URL": backend.url, "GATEWAY_BACKEND_KEY": BACKEND_KEY}

    def run(*options, config=None, **variables):
        cli.variables |= variables
        if config:
            (tmp_path / "gateway.toml").write_text(config)
            cli.variables["GATEWAY_CONFIG"] = "gateway.toml"
        result = cli.run("doctor", "--json", *options)
        report = json.loads(result.stdout)
        has_failed = any(check["status"] == "failed" for check in report["checks"])
        assert (result.exit_code, report["ok"]) == (int(has_failed), not has_failed)
        assert BACKEND_KEY not in result.output
        return {
            check["check"]: f"{check['status']}: {check['detail']} {check['fix']}"
            for check in report["checks"]
            if check["status"] != "ok" and "none yet" not in check["detail"]
        }

    return run


@pytest.fixture
def listing(monkeypatch):
    """Sets the answer to a GET, as a function of its path."""
    return lambda answer: monkeypatch.setattr(fake._Handler, "do_GET", lambda h: h._answer(answer(h.path)))


def says(problems, check, status, *words):
    assert list(problems) == [check]
    assert problems[check].startswith(status)
    for word in words:
        assert word in problems[check]


def test_a_healthy_deployment_passes_and_records_nothing(acme, doctor):
    assert doctor() == {}
    passed = [line.split()[1] for line in acme("doctor").splitlines() if line.startswith("  ok")]
    assert " ".join(passed) == (
        "settings database reachable key answer streaming usage tools forced reasoning window"
    )
    assert acme.json("usage", "list") == []


def test_a_missing_database_is_mentioned_but_not_made(cli, doctor, tmp_path):
    assert "none yet" in cli("doctor")
    assert list(tmp_path.iterdir()) == []


def test_wrong_settings(doctor):
    says(doctor(GATEWAY_BACKEND_KIND="olama"), "settings", "failed", "GATEWAY_BACKEND_KIND")


def test_no_back_end(doctor):
    problems = doctor(GATEWAY_BACKEND_URL=None, GATEWAY_BACKEND_KEY=None)
    says(problems, "settings", "failed", "GATEWAY_BACKEND_URL")


@pytest.mark.parametrize(
    ("password", "check", "words"),
    [("hunter2", "database", "Connection refused"), ("x@hunter2", "settings", "%40")],
)
def test_a_database_that_cannot_be_used(doctor, password, check, words):
    problems = doctor(DATABASE_URL=f"postgres://me:{password}@127.0.0.1:{free_port()}/books")
    says(problems, check, "failed", words)
    assert "hunter2" not in problems[check]


def test_a_back_end_that_is_not_running(doctor):
    problems = doctor(GATEWAY_BACKEND_URL=f"http://127.0.0.1:{free_port()}/v1?key=hunter2")
    says(problems, "reachable", "failed", "Connection refused", "GATEWAY_BACKEND_URL")
    assert "hunter2" not in problems["reachable"]


@pytest.mark.parametrize(("path", "fix"), [("", "Add /v1"), ("/v1/v1", "Set GATEWAY_BACKEND_URL to")])
def test_a_url_with_the_wrong_path(doctor, backend, listing, path, fix):
    listing(lambda at: Answers(200, {"data": backend.models}) if at == "/v1/models" else Answers(404, {}))
    says(doctor(GATEWAY_BACKEND_URL=backend.url.removesuffix("/v1") + path), "reachable", "failed", fix)


def test_a_back_end_without_a_list_needs_a_named_model(doctor, listing):
    listing(lambda at: Answers(404, {}))
    says(doctor(), "reachable", "failed", "no list of models")
    says(doctor(GATEWAY_MODEL="small"), "reachable", "warning", "no list of models")


def test_an_empty_list_of_models(doctor, backend):
    backend.models = []
    says(doctor(), "default", "failed", "GATEWAY_MODEL")


@pytest.mark.parametrize("model", [None, "small"])
def test_a_refused_key_is_not_quoted(doctor, backend, listing, model):
    backend.script = refuses(f"Incorrect API key: {BACKEND_KEY}", 401)
    listing(lambda at: backend.script)
    says(doctor(GATEWAY_MODEL=model), "key", "failed", "HTTP 401", "GATEWAY_BACKEND_KEY")


def test_each_key_is_tried(doctor, backend):
    def script(body):
        is_good = backend.seen[-1].headers["authorization"] == "Bearer good-key"
        return healthy(body) if is_good else refuses("No funds", 402)

    backend.script = script
    config = f'[backends.pool]\nurl = "{backend.url}"\nkey = ["spent-key", "good-key"]'
    problems = doctor(config=config, GATEWAY_BACKEND_URL=None, GATEWAY_BACKEND_KEY=None)
    says(problems, "key 1", "failed", "No funds", "backends.pool.key")


def test_each_enabled_back_end_is_tried(doctor, new_backend):
    broken, disabled = new_backend(), new_backend()
    broken.models, broken.script = [{"id": "large"}], refuses("Out of memory", 500)
    config = f'[backends.b]\nurl = "{broken.url}"\n[backends.c]\nurl = "{disabled.url}"\nenabled = false'
    says(doctor(config=config), "answer", "failed", "Out of memory")
    assert disabled.seen == []
    assert doctor("--model", "small") == {}


def test_a_kind_that_seems_wrong(doctor, backend):
    backend.models[0]["owned_by"] = "vllm"
    assert doctor() == {}
    says(doctor(GATEWAY_BACKEND_KIND="generic"), "kind", "warning", "GATEWAY_BACKEND_KIND to vllm")


def test_a_model_that_is_not_listed(doctor, backend):
    says(doctor(GATEWAY_MODEL="smal"), "name", "warning", "another model", "such as small")
    backend.script = refuses("No such model", 404)
    assert doctor()["name"].startswith("failed")


def test_an_alias_that_leads_nowhere(doctor):
    says(doctor(GATEWAY_ALIASES="claude-*=huge"), "name", "failed", "'huge'", "alias")


def no_usage_in_streams(body):
    return refuses("stream_options is not supported") if "stream_options" in body else healthy(body)


def broken_plain_streams(body):
    return (
        Says("One", finish=None, end="cut") if body.get("stream") and "tools" not in body else healthy(body)
    )


@pytest.mark.parametrize(
    ("script", "check", "status", "words"),
    [
        (refuses("Slow down", 429), "answer", "failed", "Try again later"),
        (Answers(200, {"choices": []}), "answer", "failed", "no choices"),
        (broken_plain_streams, "streaming", "failed", "broke off"),
        (lambda body: Answers(200, healthy(body).whole()), "streaming", "warning", "in one piece"),
        (no_usage_in_streams, "usage", "warning", "streams report no token counts"),
        (lambda body: Answers(200, healthy(body).whole() | {"usage": None}), "usage", "warning", "estimates"),
        (when("tools", refuses("No tools here")), "tools", "failed", "No tools here"),
        (when("tools", Says("It is sunny.")), "tools", "warning", "did not call"),
        (when("tools", Says(call("get_weather", "{oops"))), "tools", "warning", "arguments"),
        (Says("It is sunny."), "forced tool", "warning", "did not make the tool call"),
        (when("reasoning_effort", refuses("Bad request")), "reasoning", "failed", "Bad request"),
        (Says({"reasoning_content": "Hm."}, "Hello."), "reasoning", "warning", "thinks even when"),
    ],
)
def test_a_model_that_falls_short(doctor, backend, script, check, status, words):
    backend.script = script
    problem = doctor()[check]
    assert problem.startswith(status) and words in problem


def test_what_the_gateway_works_around_is_no_problem(doctor, backend):
    def script(body):
        if "reasoning_effort" in body:
            return refuses("reasoning_effort is not supported")
        return Says("No.") if "tool_choice" in body else healthy(body)

    backend.script = script
    assert doctor() == {}


def test_a_silent_back_end(doctor, backend):
    backend.script = Says("Hello.", before=threading.Event())
    says(doctor("--timeout", "1"), "answer", "failed", "in time", "--timeout")


def test_windows(doctor, backend):
    backend.models = [{"id": "small"}]
    assert doctor() == {}
    says(doctor(GATEWAY_BACKEND_KIND="ollama"), "window", "warning", "silently", "OLLAMA_CONTEXT_LENGTH")
    backend.models = [{"id": "small", "max_model_len": 8192}]
    says(doctor(), "window", "warning", "too small for Claude Code")
    says(doctor(config="[models.small]\nwindow = 100_000"), "window", "warning", "reports 8,192")


def test_prices_matter_once_somebody_pays(cli, doctor, backend):
    backend.models.append({"id": "large"})
    cli("orgs", "create", "acme")
    assert doctor() == {}

    cli("credit", "add", "acme", "5")
    says(doctor(), "prices", "failed", "small, large", "acme")
    priced = "[models.small]\nprice = { input = 0, output = 0 }\n"
    says(doctor(config=priced + "[models.large]"), "prices", "warning", "(large)")
    assert doctor(config=priced) == {}


def test_the_search_provider_is_tried(doctor, search):
    assert (doctor(GATEWAY_SEARCH_URL=search.url), len(search.asked)) == ({}, 1)
    search.reply = (403, b"Forbidden")
    assert "search.formats" in doctor()["search"]


def test_anthropic_is_checked_through_its_own_api(doctor):
    def model(body):
        if "tools" in body:
            return Replies(
                {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": "Paris"}}
            )
        return Replies(signed("Hm."), "391") if "budget_tokens" in body["thinking"] else Replies("Hello.")

    with contextlib.closing(FakeAnthropic()) as claude:
        claude.script, claude.generation = model, "old"
        variables = {"GATEWAY_BACKEND_URL": claude.url, "GATEWAY_BACKEND_KIND": "anthropic"}
        assert doctor(**variables) == {}
        assert claude.sent["thinking"]["budget_tokens"] == 1024
        priced = "[models.small]\nprice = { input = 3, cache_write = 3.75, output = 15 }"
        says(doctor(config=priced), "price", "warning", "cache_write_1h, search")


def test_doctor_says_when_responses_is_missing(cli, backend):
    cli.variables = {
        "GATEWAY_BACKEND_URL": backend.url,
        "GATEWAY_BACKEND_KIND": "openai",
        "GATEWAY_MODEL": "small",
    }
    assert "since it has no /responses" in " ".join(cli.run("doctor").output.split())
