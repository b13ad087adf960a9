import re

import pytest

from gateway.config import Profile, load_settings
from gateway.config.sources import VARIABLES
from gateway.errors import SettingsError
from gateway.money import UNIT, Price, format_amount, parse_amount
from tests.support.server import ROOT

URL = {"GATEWAY_BACKEND_URL": "http://localhost:9/v1"}
ONE = '[backends.a]\nurl = "http://localhost:9/v1"\n'


def from_file(tmp_path, written, **environ):
    path = tmp_path / "gateway.toml"
    path.write_bytes(written if isinstance(written, bytes) else written.encode())
    return load_settings(environ={"GATEWAY_CONFIG": str(path)} | environ)


def test_defaults():
    settings = load_settings(environ=URL)
    assert (settings.url, settings.workers) == ("http://127.0.0.1:8000", 1)
    assert (settings.limits.concurrency, settings.limits.requests_per_minute) == (8, 600)
    assert settings.backends["default"].profile == Profile()


def test_settings_as_people_type_them():
    settings = load_settings(
        environ={
            "GATEWAY_BACKEND_URL": " HTTP://localhost:9/v1/chat/completions/\r\n",
            "GATEWAY_BACKEND_KIND": "Llama.cpp",
            "GATEWAY_BACKEND_MASK": "Yes",
            "GATEWAY_BACKEND_KEY": "",
            "GATEWAY_ALIASES": "claude-* = big, fast=small,",
            "DATABASE_URL": "Postgres://u:p@db/name",
        }
    )
    backend = settings.backends["default"]
    assert (backend.url, backend.profile.kind, backend.mask, backend.keys) == (
        "http://localhost:9/v1",
        "llamacpp",
        True,
        [],
    )
    assert settings.aliases == {"claude-*": "big", "fast": "small"}
    assert settings.database_url == "postgresql+psycopg://u:p@db/name"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GATEWAY_BACKEND_URL", "localhost:9/v1"),
        ("GATEWAY_BACKEND_URL", "http://user:hunter2@host/v1"),
        ("GATEWAY_BACKEND_KEY", "hunter2\nhunter2"),
        ("GATEWAY_BACKEND_KIND", "vlm"),
        ("GATEWAY_BACKEND_MASK", "maybe"),
        ("GATEWAY_ALIASES", "claude-*"),
        ("GATEWAY_CONCURRENCY", "0"),
        ("GATEWAY_CONCURRENCY", "1.5"),
        ("GATEWAY_SILENCE_TIMEOUT", "nan"),
        ("GATEWAY_ADMIN_SECRET", "hunter2"),
        ("GATEWAY_BACKEND_URI", "http://localhost:9/v1"),
        ("gateway_model", "small"),
        ("DATABASE_URL", "mysql://u:hunter2@db/name"),
        ("DATABASE_URL", "postgres://u:p@hunter2@db/name"),
        ("PORT", "eighty"),
    ],
)
def test_a_wrong_variable_is_named_and_no_secret_is_repeated(name, value):
    with pytest.raises(SettingsError, match=f"^{name}: ") as refusal:
        load_settings(environ=URL | {name: value})
    assert "hunter2" not in str(refusal.value)


def test_other_programs_variables_are_left_alone(tmp_path):
    others = {"GATEWAY_PORT": "tcp://x", "GATEWAY_INTERFACE": "CGI/1.1", "GATEWAY_BACKEND_KEY2": "k"}
    assert from_file(tmp_path, ONE + 'key = "${GATEWAY_BACKEND_KEY2}"', **others).backends["a"].keys == ["k"]


@pytest.mark.parametrize(
    ("written", "named"),
    [
        (ONE + "colour = 1", "backends.a.colour: Unknown field"),
        (ONE + 'key = "${UNSET}"', "backends.a.key: the variable UNSET is not set"),
        (ONE + "profile.top_k = 3", "backends.a.profile.top_k"),
        (ONE + "body.model = 'x'", "backends.a.body.model"),
        (ONE + "[models.m]\nbackends = ['b']", "models.m.backends: There is no back end named 'b'"),
        (
            f"default_model = 'n'\n{ONE}{ONE.replace('.a', '.b')}[models.m]\nbackends = 'a'",
            "default_model: There is no",
        ),
        (ONE + "[models.m]\nfallbacks = ['n']", "models.m.fallbacks: There is no model named 'n'"),
        (ONE + "[models.m]\n[aliases]\nx = 'n'", "aliases.x: There is no model named 'n'"),
        (ONE + "[models.m]\nprice = {input = 1}", "models.m.price.output"),
        (ONE + "[models.m]\nprice = {input = '1,5', output = 1}", "models.m.price.input"),
        (ONE + "[models.llama-3.1]", "models.llama-3.1: Unknown field. An id with a dot needs quotes"),
        (ONE + "key = unquoted\n", "line 3"),
        (ONE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_file_names_the_place(tmp_path, written, named):
    with pytest.raises(SettingsError, match=re.escape(named)):
        from_file(tmp_path, written)


def test_a_tokenizer_path_is_relative_to_the_file_once_it_is_expanded(tmp_path):
    written = ONE + "[models]\nm.tokenizer = '${MODELS}/t.json'\nn.tokenizer = 't.json'"
    models = from_file(tmp_path, written, MODELS="/srv").models
    assert [model.tokenizer for model in models.values()] == ["/srv/t.json", str(tmp_path / "t.json")]


def test_a_file_saved_on_windows(tmp_path):
    written = ONE + "[models.m]\nprice = {input = 0.1, output = '2'}\n"
    settings = from_file(tmp_path, written.replace("\n", "\r\n").encode("utf-8-sig"), GATEWAY_CONCURRENCY="3")
    assert settings.models["m"].price == Price(UNIT // 10, UNIT // 10, 2 * UNIT)
    assert settings.limits.concurrency == 3


@pytest.mark.parametrize(
    ("host", "kind", "masked"),
    [
        *(
            (host, "generic", False)
            for host in ("LocalHost", "127.0.0.9", "[::1]", "10.0.0.1", "192.168.1.1")
        ),
        *(
            (host, "generic", True)
            for host in ("gpu.internal", "localhost.example", "203.0.113.1", "172.32.0.1")
        ),
        ("localhost", "openai", True),
    ],
)
def test_which_back_ends_are_masked(host, kind, masked):
    settings = load_settings({"backends": {"a": {"url": f"http://{host}/v1", "kind": kind}}}, {})
    assert settings.backends["a"].mask is masked


def test_the_example_file_loads():
    path = ROOT / "gateway.example.toml"
    secrets = dict.fromkeys(re.findall(r"\$\{(\w+)\}", path.read_text()), "secret")
    assert load_settings(path, secrets).models


def test_the_docs_name_every_setting():
    documented = (ROOT / "docs/configuration.md").read_text() + (ROOT / "docs/backends.md").read_text()
    assert [name for name in (*VARIABLES, *Profile.__slots__) if f"`{name}`" not in documented] == []


@pytest.mark.parametrize("written", ["0.00", "12.50", "-0.000000001", "1000000000.00"])
def test_amounts_are_exact(written):
    assert format_amount(parse_amount(written)) == written


@pytest.mark.parametrize(
    "written", ["1,000", "$5", "nan", "inf", "1e999999999", "0.0000000001", "1000000001", ""]
)
def test_what_is_not_an_amount(written):
    with pytest.raises(ValueError, match=r"amount|decimal places|has a comma"):
        parse_amount(written)
