"""docs/development.md promises that an API is one package and one line of the registry."""

import shutil

import pytest

from tests.support.backend import Says
from tests.support.server import KEY, ROOT


@pytest.fixture
def source(tmp_path):
    """A copy of the gateway, with a fourth API added as that page says."""
    package = shutil.copytree(ROOT / "gateway", tmp_path / "gateway")
    (package / "apis/generate").mkdir()
    shutil.copy(ROOT / "tests/support/generate_api.py", package / "apis/generate/__init__.py")
    registry = package / "config/settings.py"
    registry.write_text(registry.read_text().replace("ApiName = Literal[", 'ApiName = Literal["generate", '))
    for name in ("wsgi.py", "gunicorn.conf.py"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def test_both_of_its_halves_get_keys_masking_rules_and_metering(serve, backend, source):
    inner = serve(cwd=source)
    behind = {"GATEWAY_BACKEND_URL": f"{inner.url}/v1", "GATEWAY_BACKEND_KEY": KEY}
    outer = serve(cwd=source, GATEWAY_BACKEND_API="generate", GATEWAY_BACKEND_MASK=1, **behind)
    backend.script = lambda body: Says(f"You said: {body['messages'][0]['content']}. STOP More.")

    assert inner.post("/api/generate", key="wrong").json() == {"error": "This API key is not known here."}
    response = inner.post("/api/generate", prompt="Hello", stop=[" STOP"])
    assert response.json()["response"] == "You said: Hello."
    assert inner.record_of(response)["dialect"] == "generate"

    asked = [{"role": "user", "content": "Write to ann@firm.se"}]
    with outer.anthropic().messages.stream(
        model="small", max_tokens=99, messages=asked, stop_sequences=[" STOP"]
    ) as stream:
        message = stream.get_final_message()
    assert (message.content[0].text, message.stop_reason) == (
        "You said: Write to ann@firm.se.",
        "stop_sequence",
    )
    assert message.usage.output_tokens == 5
    assert backend.seen[-1].body["messages"][0]["content"].startswith("Write to EMAIL_")
