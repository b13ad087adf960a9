"""A vision model for a model that cannot see, and a roomier model for a prompt that is too long."""

import sqlite3

import pytest

from tests.support.backend import Says, refuses
from tests.support.translation import PICTURE, assistant, message_in, result, summary, tool_use, user

OVERFLOW = refuses(
    "This model's maximum context length is 8 tokens. However, your prompt contains 9 input tokens."
)
OTHER_PICTURE = {"type": "image", "source": PICTURE["source"] | {"data": "BBBB"}}


@pytest.fixture
def start(serve, backend):
    config = f"""
        default_model = "small"
        backends.b.url = "{backend.url}"
        models.unsure = {{vision_model = "eyes"}}
        models.eyes.price = {{input = 100, output = 0}}
        models.roomy = {{long_context_model = "small", price = {{input = 2000, output = 0}}}}
        [models.small]
        vision = false
        vision_model = "eyes"
        long_context_model = "roomy"
        price = {{input = 1000, output = 0}}
    """
    backend.script = lambda body: Says("A red heron." if body["model"] == "eyes" else "Hi")
    return lambda **variables: serve(config, **variables)


def models(backend):
    return [body["model"] for body in backend.bodies]


def test_an_image_is_described_once_for_all_workers_and_paid_for(start, backend, tmp_path):
    first, second = start(), start()
    turns = [user("Look"), assistant(tool_use()), user(result(content=[PICTURE]))]
    response = first.post(stream=True, messages=turns)
    assert summary(message_in(response.content)) == ["Hi"]
    assert [response.headers.get(f"X-Gateway-{name}") for name in ("Model", "Helper-Models", "Left-Out")] == [
        "small",
        "eyes",
        None,
    ]
    record, before = first.record_of(response), backend.sent["messages"]
    assert (record["helper_models"], record["input_tokens"], record["cost"]) == (["eyes"], 60, "0.033")
    assert "A red heron." in before[-1]["content"]

    assert (
        "X-Gateway-Helper-Models" not in second.post(messages=[*turns, assistant("Hi"), user("On")]).headers
    )
    assert (models(backend), backend.sent["messages"][:3]) == (["eyes", "small", "small"], before)
    assert "heron" not in "".join(sqlite3.connect(tmp_path / "gateway.db").iterdump())


def test_descriptions_are_kept_apart_by_organisation_and_need_a_key_that_may_use_the_model(start, backend):
    gateway = start()
    gateway.cli("orgs", "create", "other")
    keys = [gateway.cli("keys", "create", "other", *only) for only in (["--model", "small"], [])]
    content = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert gateway.post(messages=[user(PICTURE)]).ok
    left_out = [
        gateway.post("/v1/chat/completions", key, messages=[user(*content)]).headers.get("X-Gateway-Left-Out")
        for key in keys
    ]
    assert (left_out, models(backend)) == (["image", None], ["eyes", "small", "small", "eyes", "small"])


def test_a_model_that_turns_out_not_to_see(start, backend):
    def script(body):
        if body["model"] == "eyes":
            return Says("A red heron.")
        return refuses("image input is not supported") if "image_url" in str(body) else Says("Hi")

    gateway, backend.script = start(), script
    assert gateway.post(model="unsure", messages=[user(PICTURE)]).ok
    assert "A red heron." in str(backend.sent)


@pytest.mark.parametrize("failure", [refuses("Broken.", 500), refuses("image input is not supported")])
def test_without_a_description_an_image_leaves_a_note_and_nothing_is_invented(start, backend, failure):
    gateway = start()
    backend.script = lambda body: failure if "image_url" in str(body) else Says("A purple cow.")
    response = gateway.post(messages=[user(PICTURE, OTHER_PICTURE)])
    assert response.headers["X-Gateway-Left-Out"] == "image"
    assert (str(backend.sent).count("left out"), "cow" in str(backend.sent)) == (2, False)


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_goes_to_the_roomier_model_at_its_price(start, backend, stream):
    gateway = start()
    backend.script = lambda body: Says("Hi") if body["model"] == "roomy" else OVERFLOW
    response = gateway.post(stream=stream, model="small")
    assert (message_in(response.content)["model"], response.headers["X-Gateway-Model"]) == ("small", "roomy")
    record = gateway.record_of(response)
    assert (record["requested_model"], record["model"], record["cost"]) == ("small", "roomy", "0.06")


def test_an_overflow_stays_one_if_the_key_may_not_go_further_or_nothing_has_room(start, backend):
    gateway, backend.script = start(), OVERFLOW
    narrow = gateway.cli("keys", "create", "default", "--model", "small")
    assert ("prompt is too long" in gateway.post(key=narrow).text, models(backend)) == (True, ["small"])
    assert ("prompt is too long" in gateway.post().text, models(backend)[1:]) == (True, ["small", "roomy"])
