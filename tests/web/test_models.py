import anthropic
import pytest

from tests.support.server import eventually, free_port

IDS = ["org/model:7b@v2", *(f"m{number}" for number in range(24))]


def test_both_sdks_read_the_back_ends_own_catalogue(serve, backend):
    backend.models = [{"id": id, "max_model_len": 8192} for id in IDS]
    gateway = serve(GATEWAY_MODEL=None, GATEWAY_ALIASES="claude-*=m1,fast=m2")
    client = gateway.anthropic()
    assert len(client.models.list().data) == 20
    assert [model.id for model in client.models.list(limit=7)] == [*IDS, "fast"]
    assert [model.id for model in client.models.list(limit=2, before_id="m3")] == ["m1", "m2", IDS[0], "m0"]
    assert [model.id for model in gateway.openai().models.list()] == [*IDS, "fast"]
    assert client.models.retrieve(IDS[0]).max_input_tokens == 8192
    assert gateway.openai().models.retrieve(IDS[0]).id == IDS[0]
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("absent")

    for asked, named, sent in (
        (None, IDS[0], IDS[0]),
        ("claude-opus-9", "claude-opus-9", "m1"),
        ("m4@default", "m4@default", "m4"),
        (IDS[0], IDS[0], IDS[0]),
    ):
        assert (gateway.post(model=asked).json()["model"], backend.sent["model"]) == (named, sent)
    assert gateway.post(model="m4@nowhere").status_code == 404

    backend.models.append({"id": "pulled-later"})
    eventually(lambda: gateway.post(model="pulled-later").ok)


def test_a_back_end_that_is_down_at_the_start_is_found_later(serve, new_backend):
    port = free_port()
    gateway = serve(GATEWAY_BACKEND_URL=f"http://127.0.0.1:{port}/v1", GATEWAY_MODEL=None)
    assert gateway.post().status_code == 503
    assert gateway.post("/v1/messages/count_tokens").json()["input_tokens"] > 0
    new_backend(port=port)
    eventually(lambda: gateway.post().ok)
