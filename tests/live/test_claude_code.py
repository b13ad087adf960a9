"""The real Claude Code, with a scripted model or a real one behind the gateway."""

import contextlib
import json
import re

import pytest

from scripts.live_tools import MODEL
from tests.support.anthropic_backend import FakeAnthropic, Replies, signed
from tests.support.backend import Says, call, refuses
from tests.support.pdf import pdf, words
from tests.support.server import KEY

pytestmark = pytest.mark.live


def settings(gateway):
    return {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_MODEL": "small"}


def read(path, index=0):
    return call("Read", json.dumps({"file_path": str(path)}), index, f"call_{index}")


def edit(path, old, new):
    return call("Edit", json.dumps({"file_path": str(path), "old_string": old, "new_string": new}))


def results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def test_a_tool_loop(claude, gateway, backend, tmp_path):
    note, paper = tmp_path / "note.txt", tmp_path / "paper.pdf"
    note.write_text("size = 1\n")
    paper.write_bytes(pdf(words("High tide at six")))
    turns = {
        0: Says({"reasoning": "Look first."}, read(note), read(paper, 1)),
        2: Says(edit(note, "1", "둘")),
        3: Says("Changed."),
    }
    backend.script = lambda body: turns[len(results(body))]
    outcome = claude(tmp_path, settings(gateway), "Change the size.", "--allowedTools", "Read,Edit")
    assert (outcome["result"], note.read_text()) == ("Changed.", "size = 둘\n")
    assert "High tide at six" in json.dumps(backend.sent)
    last = backend.sent["messages"]
    assert all(body["messages"] == last[: len(body["messages"])] for body in backend.bodies)


def test_it_compacts_after_an_overflow(claude, gateway, backend, tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.txt").write_text(f"File {number}\n" + "filler words\n" * 300)
    overflows = []

    def model(body):
        everything, done = json.dumps(body["messages"]), len(results(body))
        if "SHORT SUMMARY" in everything:
            return Says("Finished after compacting.")
        if overflows and "summary" in json.dumps(body["messages"][-2:]).lower():
            return Says("<summary>SHORT SUMMARY</summary>")
        if done < 4:
            return Says(read(tmp_path / f"{done}.txt"))
        overflows.append(body)
        return refuses("no room", type="exceed_context_size_error", n_prompt_tokens=33_000, n_ctx=32_768)

    backend.script = model
    outcome = claude(tmp_path, settings(gateway), "Read the four files.", "--allowedTools", "Read")
    assert (outcome["result"], len(overflows)) == ("Finished after compacting.", 1)


def test_it_edits_a_line_with_an_address_that_the_model_never_sees(claude, serve, backend, tmp_path):
    owners = tmp_path / "owners.txt"
    owners.write_text("owner = ana.lima@correio.com.br  # old\n")

    def model(body):
        match results(body):
            case []:
                return Says(read(owners))
            case [content]:
                line = re.search(r"owner = \S+  # old", content)[0]
                return Says(edit(owners, line, line.replace("old", "new")))
        return Says("Edited.")

    backend.script = model
    outcome = claude(
        tmp_path, settings(serve(GATEWAY_BACKEND_MASK=1)), "Update it.", "--allowedTools", "Read,Edit"
    )
    assert (outcome["result"], owners.read_text()) == ("Edited.", "owner = ana.lima@correio.com.br  # new\n")
    assert not [seen for seen in backend.seen if b"correio" in seen.raw]


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
def test_a_tool_loop_on_a_real_model(claude, serve, llama_server, tmp_path_factory, api):
    folder = tmp_path_factory.mktemp("work")  # a short path, since the small model must copy it
    (folder / "note.txt").write_text("The secret word is marzipan.\n")
    server = serve(
        GATEWAY_BACKEND_URL=llama_server,
        GATEWAY_BACKEND_KIND="llamacpp",
        GATEWAY_BACKEND_API=api,
        GATEWAY_MODEL=MODEL,
    )
    variables = {"ANTHROPIC_MODEL": MODEL, "CLAUDE_CODE_EXTRA_BODY": '{"temperature": 0}'}
    task = "Use the Read tool on the file note.txt, and tell me the secret word in it."
    options = ["--tools", "Read", "--system-prompt", "You read files with the Read tool."]
    outcome = claude(folder, settings(server) | variables, task, *options, timeout=300)
    assert "marzipan" in outcome["result"].lower()


def test_its_web_search_returns_sources(claude, serve, backend, search, tmp_path):
    def model(body):
        is_search = [each["function"]["name"] for each in body.get("tools", [])] == ["web_search"]
        if results(body):
            return Says("It is at five past two." if is_search else results(body)[0])
        return Says(call("web_search" if is_search else "WebSearch", '{"query": "high water today"}'))

    backend.script, gateway = model, serve(GATEWAY_SEARCH_URL=search.url)
    outcome = claude(tmp_path, settings(gateway), "When is high water?", "--allowedTools", "WebSearch")
    assert "https://tides.example/today" in outcome["result"] and "five past two" in outcome["result"]
    assert search.queries == ["high water today"]


def test_a_masked_edit_with_signed_thinking_on_anthropic(claude, serve, tmp_path):
    owners = tmp_path / "owners.txt"
    owners.write_text("owner = ana.lima@correio.com.br  # old\n")

    def model(body):
        said = json.dumps(body["messages"])
        use = {
            "type": "tool_use",
            "id": f"toolu_{len(body['messages'])}",
            "input": {"file_path": str(owners)},
        }
        if not (line := re.search(r"owner = \w+  # old", said)):
            return Replies(signed("Look first."), use | {"name": "Read"})
        if "# new" in said:
            return Replies("Edited.")
        use["input"] |= {"old_string": line[0], "new_string": line[0].replace("old", "new")}
        return Replies(signed(f"Change {line[0]}"), use | {"name": "Edit"})

    with contextlib.closing(FakeAnthropic()) as anthropic:
        anthropic.script = model
        server = serve(GATEWAY_BACKEND_URL=anthropic.url, GATEWAY_BACKEND_KIND="anthropic")
        outcome = claude(tmp_path, settings(server), "Update it.", "--allowedTools", "Read,Edit")
    assert (outcome["result"], owners.read_text()) == ("Edited.", "owner = ana.lima@correio.com.br  # new\n")
    assert len(anthropic.seen) == 3 and anthropic.seen[-1].raw.count(b'"signature"') == 2
    assert not [seen for seen in anthropic.seen if b"correio" in seen.raw]
