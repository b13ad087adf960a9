"""Record a real llama.cpp server's replies as test fixtures: python -m scripts.record_llamacpp

NAME.json has an exchange's method, path, request, status and content_type; NAME.body, the reply's bytes.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from scripts import live_tools
from scripts.model_server import direct_session

FIXTURES = Path(__file__).parent.parent / "tests/fixtures/llamacpp"
CHAT = "/v1/chat/completions"
STREAM = {"stream": True, "stream_options": {"include_usage": True}}

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "get_weather", "description": "The weather in a city", "parameters": CITY}
FORCED_TOOL = {
    "tools": [{"type": "function", "function": WEATHER}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
}
CITY_FORMAT = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw=="
PICTURE = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
CAPITAL = "Answer with one word: what is the capital of France?"
RENDERED = f"<|start_of_role|>user<|end_of_role|>{CAPITAL}<|end_of_text|>\n"
# `required` lets a model talk before its call, and this one never gets to the call unless it is dictated.
FORECAST = "What is the weather in Paris?"
CALL = '{"name": "get_weather", "arguments": {"city": "Paris"}}'
DICTATION = f"Repeat this exactly: <tool_call>\n{CALL}\n</tool_call>"


def chat(question: Any, prefill: str = "", **fields: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": question}]
    if prefill:
        messages.append({"role": "assistant", "content": prefill})
    return {
        "model": live_tools.MODEL,
        "messages": messages,
        "max_tokens": 64,
        "temperature": 0,
        **fields,
    }


EXCHANGES = {
    "models": ("/v1/models", None),
    "text": (CHAT, chat(CAPITAL)),
    "text_stream": (CHAT, chat(CAPITAL, **STREAM)),
    "tool_call": (CHAT, chat(DICTATION, **FORCED_TOOL)),
    "tool_call_stream": (CHAT, chat(DICTATION, **FORCED_TOOL, **STREAM)),
    "tool_call_evaded": (CHAT, chat(FORECAST, **FORCED_TOOL, max_tokens=24)),
    "json_schema": (CHAT, chat(CAPITAL, response_format=CITY_FORMAT)),
    "length": (CHAT, chat(CAPITAL, max_tokens=3)),
    "length_stream": (CHAT, chat(CAPITAL, max_tokens=3, **STREAM)),
    "overflow": (CHAT, chat("7 " * live_tools.LLAMA_WINDOW)),
    "overflow_stream": (CHAT, chat("7 " * live_tools.LLAMA_WINDOW, **STREAM)),
    "image_refused": (CHAT, chat(PICTURE)),
    "input_tokens": (f"{CHAT}/input_tokens", chat(CAPITAL)),  # a 404 from older builds
    "apply_template": ("/apply-template", chat(CAPITAL)),
    "tokenize": ("/tokenize", {"content": RENDERED, "add_special": True}),
    "prefill": (CHAT, chat(CAPITAL, prefill="The capital of")),
    "prefill_stream": (CHAT, chat(CAPITAL, prefill="The capital of", **STREAM)),
}


def record(url: str, name: str, path: str, request: dict[str, Any] | None) -> None:
    method = "POST" if request else "GET"
    with direct_session() as session:
        reply = session.request(method, url.removesuffix("/v1") + path, json=request, timeout=120)
    exchange = {
        "method": method,
        "path": path,
        "request": request,
        "status": reply.status_code,
        "content_type": reply.headers["Content-Type"],
    }
    (FIXTURES / f"{name}.json").write_text(json.dumps(exchange, indent=2) + "\n")
    (FIXTURES / f"{name}.body").write_bytes(reply.content)
    print(reply.status_code, name)


def main() -> None:
    live_tools.main()
    FIXTURES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, live_tools.running_llama(Path(folder, "llama.log")) as url:
        for name, (path, request) in EXCHANGES.items():
            record(url, name, path, request)


if __name__ == "__main__":
    main()
