"""Which of a Chat Completions client's fields reach a Chat Completions back end."""

import json

import pytest

from gateway.apis import APIS
from gateway.apis.base import EncodeOptions
from tests.support.server import HELLO
from tests.support.translation import load, prompt_for


def passed(kind="generic", backend=(), **fields):
    prompt = prompt_for(load(json.dumps({"messages": HELLO} | fields).encode(), "chat"), kind, backend)
    return json.loads(prompt.payload()), prompt.sent.left_out


def test_fields_that_we_do_not_know_pass():
    fields = {"guided_regex": "a+", "dry_base": 1.75, "reasoning": {"effort": "low"}, "min_tokens": 3}
    assert passed(**fields) == ({"messages": HELLO, "model": "m"} | fields, set())


@pytest.mark.parametrize(
    "name",
    [
        *("models", "Model", "lora", "lora_path", "provider", "api_base", "extra_body", "chat_template"),
        *("best_of", "n_predict", "maxTokens", "priority", "service_tier", "plugins", "web_search_options"),
        *("store", "request_id", "id_slot", "kv_transfer_params", "logits_processors", "images", "images>1"),
    ],
)
def test_fields_that_reach_past_the_request_are_withheld(name):
    assert passed(**{name: 1}) == ({"messages": HELLO, "model": "m"}, {name})


def test_a_template_cannot_come_among_its_own_arguments():
    assert passed(chat_template_kwargs={"chat_template": "x"})[1] == {"chat_template_kwargs"}


def test_the_end_user_is_not_sent_on():
    assert passed(user="ann", safety_identifier="ann")[0].keys() == {"messages", "model"}


def test_an_unknown_field_is_masked():
    body, _ = passed(backend={"mask": True}, documents=[{"text": "Write to ann@corp-mail.com"}])
    assert "Write to" in str(body) and "ann@" not in str(body)


def test_cache_keys_are_kept_apart_by_organisation():
    request = load(json.dumps({"messages": HELLO, "prompt_cache_key": "k"}).encode(), "chat")
    backend = prompt_for(request).target.backend
    a, again, b = (
        APIS["chat"].outbound.encode(request, EncodeOptions(backend, "m", organisation=name)).body
        for name in "aab"
    )
    assert a["prompt_cache_key"] == again["prompt_cache_key"] != b["prompt_cache_key"]


def test_mistrals_name_for_the_seed():
    assert passed("mistral", seed=7)[0]["random_seed"] == 7
