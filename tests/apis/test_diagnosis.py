import json

import pytest
from msgspec import Raw

from gateway.apis.refusals.diagnosis import RefusalContext, diagnose
from gateway.config import load_settings
from gateway.errors import BackendErrorResponse
from gateway.routing.upstream import Upstream

BACKEND = {"url": "http://gpu-7.internal:9000/v1", "key": "hunter2-hunter2"}
UPSTREAM = Upstream(load_settings({"backends": {"b": BACKEND}}, {}).backends["b"])


def diagnosis(said, status=400, window=None, estimate=1000, **body):
    said = {"error": {"message": said}} if isinstance(said, str) else said
    response = BackendErrorResponse(said if isinstance(said, bytes) else json.dumps(said).encode(), status)
    context = RefusalContext(
        UPSTREAM.backend, UPSTREAM.secrets, window, body.get("max_tokens"), lambda: estimate
    )
    return diagnose(response, body, context)


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 8192 tokens. However, your prompt contains "
        "9100 input tokens.",
        "This model's maximum context length is 8192 tokens. However, you requested 100 output tokens and "
        "your prompt contains at least 9100 input tokens, for a total of at least 9200 tokens.",
        "This model's maximum context length is 8192 tokens. However, you requested 9200 tokens "
        "(9100 in the messages, 100 in the completion).",
        "This model's maximum context length is 8192 tokens. However, your request has 9100 input tokens.",
        "The decoder prompt (length 9100) is longer than the maximum model length of 8192.",
        {
            "object": "error",
            "message": "Input length (9100 tokens) exceeds the maximum allowed length (8192 tokens).",
        },
        "The input (9100 tokens) is longer than the model's context length (8192 tokens).",
        "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
        "requested a total "
        "of 9200 tokens: 9100 tokens from the input messages and 100 tokens for the completion.",
        {
            "error": {
                "type": "exceed_context_size_error",
                "message": "no",
                "n_prompt_tokens": 9100,
                "n_ctx": 8192,
            }
        },
        "This model's maximum context length is 8,192 tokens. However, your messages resulted "
        "in 9,100 tokens.",
        "Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9100 tokens.",
        "This endpoint's maximum context length is 8192 tokens. However, you requested about 9200 tokens "
        "(9000 of text input, 100 of tool input, 100 in the output).",
        [
            {
                "error": {
                    "message": "The input token count (9100) exceeds "
                    "the maximum number of tokens allowed (8192)."
                }
            }
        ],
        {
            "message": "Prompt contains 9100 tokens and 0 draft tokens, "
            "too large for model with 8192 maximum context length"
        },
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": '{"error":{"message":"prompt is too long: 9100 tokens > 8192 maximum"}}'},
            }
        },
    ],
)
def test_every_wording_of_overflow(said):
    found = diagnosis(said, max_tokens=100)
    assert (found.error.message, found.max_tokens) == ("prompt is too long: 9100 tokens > 8192 maximum", None)


@pytest.mark.parametrize(
    "said",
    [
        "Please reduce the length of the messages or completion.",
        {"error": {"message": "Too much.", "code": "context_length_exceeded"}},
    ],
)
def test_overflow_without_figures_says_that_they_are_estimated(said):
    assert diagnosis(said, window=8192, estimate=9100, max_tokens=100).error.message == (
        "prompt is too long: 9100 tokens > 8192 maximum (estimated by the gateway)"
    )


@pytest.mark.parametrize(
    ("said", "lowered"),
    [
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens.", 16384),
        ("max_tokens must be between 1 and 4096 for big-2507", 4096),
        ("Range of max_tokens should be [1, 4096]", 4096),
        ("maximum context length of 33000 tokens. 1000 tokens from the input messages", 28000),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        (
            "`max_tokens` must be less than or equal to `8192`, the maximum value is less than "
            "the `context_window`",
            8192,
        ),
        ("max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=8192.", 8192),
        (
            "maximum context length is 8192 tokens. However, you requested 33000 tokens (1000 in "
            "the messages, 32000 in the completion).",
            7192,
        ),
        (
            "'max_tokens' is too large: 32000. This model's maximum context length is 8192 tokens "
            "and your request has 1000 input tokens",
            7192,
        ),
        (
            "maximum context length is 32768 tokens. However, you requested 32000 output tokens "
            "and your prompt contains at least 769 input tokens",
            16000,
        ),
        ("Please reduce the length of the messages or completion.", 7042),
    ],
)
def test_a_cap_that_is_too_large_is_lowered(said, lowered):
    assert diagnosis(said, window=8192, max_tokens=32000).max_tokens == lowered


@pytest.mark.parametrize(
    ("said", "what", "in_general"),
    [
        ("Unsupported parameter: 'temperature' is not supported with this model.", "temperature", True),
        ("Unsupported value: 'temperature' does not support 0.5 with this model.", "temperature=0.5", True),
        (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
            "'max_completion_tokens' instead.",
            "max_tokens",
            True,
        ),
        ("Unrecognized request argument supplied: reasoning_effort", "reasoning_effort", True),
        ("Function tools with reasoning_effort are not supported for this model.", "reasoning_effort", False),
        ('"m" does not support thinking', "reasoning_effort", True),
        ("top_k is not supported; the supported fields are temperature and top_p", "top_k", True),
        ({"detail": "Unexpected fields in the request: {'top_k'}"}, "top_k", True),
        (
            {
                "message": {
                    "detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]
                }
            },
            "stream_options",
            True,
        ),
        ('Invalid JSON payload received. Unknown name "top_k": Cannot find field.', "top_k", True),
        ("image input is not supported - hint: you may need to provide the mmproj", "images", True),
        ("m is not a multimodal model", "images", True),
        ("No endpoints found that support image input", "images", True),
        ("Conversation roles must alternate user/assistant/user/assistant/...", "repeated_roles", True),
    ],
)
def test_what_a_model_does_not_support(said, what, in_general):
    body = {"temperature": 0.5, "top_k": 3, "reasoning_effort": "low", "stream_options": {}, "max_tokens": 7}
    found = diagnosis(said, **body)
    assert (found.without, found.in_general) == ({what}, in_general)


@pytest.mark.parametrize(
    ("said", "body"),
    [
        ("temperature must be between 0 and 1", {"temperature": 1.5}),
        ("temperature is not supported", {"temperature": 7}),
        ("temperature above 1 is not supported", {"temperature": 1.5}),
        ("top_k is not supported", {"temperature": 0.5}),
        ("You uploaded an unsupported image.", {}),
        ("Invalid schema for function 'f': unknown keyword 'context_length'", {}),
        ("parallel_tool_calls: unsupported type string", {"parallel_tool_calls": "yes"}),
        ("İmages are not supported", {}),
        ("The image format is not supported.", {}),
        ("Animated images are not supported.", {}),
        ("Unsupported value: 'reasoning_effort' does not support 'lots'", {"reasoning_effort": "lots"}),
    ],
)
def test_a_bad_value_is_the_clients_mistake(said, body):
    found = diagnosis(said, **body)
    assert (found.without, found.error.status, found.error.message) == (set(), 400, said)


def test_a_back_end_that_quotes_a_tenant_teaches_nothing():
    said = "Cannot fetch 'Image input is not supported'"
    for message in ("image input is not supported", {"url": "https://a.example/answers-with-those-words"}):
        assert diagnosis(said, messages=[message]).in_general is False


@pytest.mark.parametrize(
    ("status", "answered", "retry"),
    [
        (302, 502, False),
        (401, 502, False),
        (402, 502, False),
        (404, 502, False),
        (413, 413, False),
        (422, 400, False),
        (429, 429, True),
        (503, 502, True),
    ],
)
def test_statuses(status, answered, retry):
    error = diagnosis(b"<html>No</html>", status).error
    assert (error.status, error.retry) == (answered, retry)


def test_a_server_whose_cache_is_full_is_not_an_overflow():
    assert diagnosis("Context size has been exceeded.", 500, window=8192, max_tokens=9).error.status == 502


def test_a_refused_fraction_is_remembered_as_it_was_written():
    said = "Unsupported value: 'temperature' does not support 0.7 with this model."
    assert diagnosis(said, temperature=Raw(b"0.7")).without == {"temperature=0.7"}


def test_a_damaged_image_is_the_clients_mistake_whatever_the_status():
    assert diagnosis("cannot identify image file", 500).error.status == 400


@pytest.mark.parametrize("status", [400, 500])
def test_no_key_address_or_stack_trace_reaches_a_client(status):
    said = "Bad: hunter2-hunter2 gpu-7.internal http://peer/x 10.1.2.3:80 "
    said += 'Traceback (most recent call last):\n File "/a.py"'
    assert diagnosis(said, status).error.message.endswith("Bad: [hidden] [hidden] [hidden] [hidden]")
