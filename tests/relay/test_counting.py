import json

from tests.support.backend import Answers
from tests.support.server import HELLO
from tests.support.translation import assistant, result, tool, tool_use, user

COUNT = "/v1/messages/count_tokens"


def test_the_estimate_takes_any_model_and_calls_none(gateway, backend):
    counting = gateway.anthropic().messages.with_raw_response.count_tokens
    plain = counting(model="claude-unheard-of", messages=HELLO)
    with_tools = counting(model="small", messages=HELLO, tools=[tool(description="word " * 500)])
    assert plain.headers["X-Inference-Tokens-Source"] == "estimate"
    assert 5 < plain.parse().input_tokens < 20
    assert 500 < with_tools.parse().input_tokens < 800
    assert not backend.seen


def test_text_counts_the_same_wherever_it_stands_and_however_it_is_escaped(gateway):
    words = "안녕하세요\n" * 500  # sent as escapes
    places = [
        {"system": words},
        {"tools": [tool(description=words)]},
        {"messages": [*HELLO, assistant(tool_use()), user(result(content=words))]},
    ]
    counts = [gateway.post(COUNT, **place).json()["input_tokens"] for place in places]
    assert max(counts) < 1.3 * min(counts)


def test_the_back_end_counts_and_the_estimate_stands_in_when_it_cannot(serve, backend):
    gateway = serve(GATEWAY_BACKEND_KIND="vllm")
    backend.routes["/tokenize"] = Answers(200, {"count": 1234, "tokens": []})
    response = gateway.post(COUNT, tools=[tool()], temperature=1)
    assert (response.json()["input_tokens"], response.headers["X-Inference-Tokens-Source"]) == (
        1234,
        "backend",
    )
    assert backend.sent.keys() == {"model", "messages", "tools"}
    backend.routes.clear()
    assert gateway.post(COUNT).headers["X-Inference-Tokens-Source"] == "estimate"


def test_a_tokenizer_file_beside_the_config(serve, backend, tmp_path):
    letters = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
    truncation = {"max_length": 5, "stride": 0, "strategy": "LongestFirst", "direction": "Right"}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"version": "1.0", "model": letters, "truncation": truncation})
    )
    gateway = serve(f'[backends.b]\nurl = "{backend.url}"\n[models.small]\ntokenizer = "tokenizer.json"')
    short, long = (gateway.post(COUNT, messages=[user("ab" * pairs)]) for pairs in (1, 10_001))
    assert long.json()["input_tokens"] - short.json()["input_tokens"] == 10_000
    assert long.headers["X-Inference-Tokens-Source"] == "tokenizer"


def test_counts_have_a_rate_limit_of_their_own_and_no_record(serve):
    gateway = serve(GATEWAY_REQUESTS_PER_MINUTE=2)
    assert [gateway.post(COUNT).status_code for _ in range(3)] == [200, 200, 429]
    assert gateway.post().ok
    assert gateway.get("/v1/usage").json()["total"]["requests"] == 1
