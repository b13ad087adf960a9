"""One answer as a back end of each API gives it, for tests that go over all nine routes."""

import json
from dataclasses import dataclass

from tests.support.anthropic_backend import Replies, signed
from tests.support.backend import Says, call
from tests.support.responses import USAGE, Responds, function_call, reasoning

APIS = ("messages", "chat", "responses")
ROUTES = [(client, backend) for client in APIS for backend in APIS]


@dataclass
class Meaning:
    thought: str = ""
    text: str = ""
    calls: tuple = ()  # each a name and its arguments
    is_cut_off: bool = False

    def as_script(self, api, cut=lambda text: [text]):
        """`cut` splits a text into deltas. Each answer takes 30 tokens and gives 5."""
        return getattr(self, f"_as_{api}")(cut)

    def _as_messages(self, cut):
        blocks = [signed(self.thought)] * bool(self.thought) + [self.text] * bool(self.text)
        for n, (name, arguments) in enumerate(self.calls):
            blocks.append({"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments})
        usage = {"input_tokens": 30, "output_tokens": 5}
        return Replies(*blocks, stop="max_tokens" if self.is_cut_off else None, usage=usage)

    def _as_chat(self, cut):
        steps = [{"reasoning_content": piece} for piece in cut(self.thought)] + cut(self.text)
        for n, (name, arguments) in enumerate(self.calls):
            steps.append(call(name, "", n, f"call_{n}"))
            steps += [call(None, piece, n, None) for piece in cut(json.dumps(arguments))]
        return Says(*steps, finish="length" if self.is_cut_off else "tool_calls" if self.calls else "stop")

    def _as_responses(self, cut):
        items = [reasoning(self.thought)] * bool(self.thought) + [self.text] * bool(self.text)
        for n, (name, arguments) in enumerate(self.calls):
            items.append(function_call(name, json.dumps(arguments), f"call_{n}"))
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return Responds(*items, usage=USAGE, cut=cut, **ending if self.is_cut_off else {})


def request_with_tools(api, *names):
    """The fields of a first request, as each API's SDK takes them."""
    asked, schema = [{"role": "user", "content": "Hello"}], {"type": "object"}
    functions = [{"name": name, "parameters": schema} for name in names]
    if api == "messages":
        return {
            "messages": asked,
            "max_tokens": 4000,
            "tools": [{"name": n, "input_schema": schema} for n in names],
        }
    if api == "chat":
        return {"messages": asked, "tools": [{"type": "function", "function": each} for each in functions]}
    return {"input": asked, "tools": [{"type": "function"} | each for each in functions]}
