"""A search as the blocks that a client gets, and those blocks as the function calls that a model made."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from gateway import jsontext
from gateway.concurrency.fairness import checkpoint
from gateway.conversation.blocks import Message, TurnBlock
from gateway.jsontext import Json
from gateway.search import SearchResult

_SNIPPET_PREFIX = "gw1."
_OWN_ID = re.compile(r"srvtoolu_gw(\d{1,4})_(.+)")


def call_block(round: int, call_id: str, name: str, input: Json) -> Json:
    """Its id keeps the round and the call's own id, so that the history can be put back as it was."""
    return {"type": "server_tool_use", "id": f"srvtoolu_gw{round}_{call_id}", "name": name, "input": input}


def result_block(call: Json, outcome: Sequence[SearchResult] | str) -> Json:
    """`outcome` is the results, or an error's code."""
    content: Any
    if isinstance(outcome, str):
        content = {"type": "web_search_tool_result_error", "error_code": outcome}
    else:
        content = [
            {
                "type": "web_search_result",
                "url": result.url,
                "title": result.title,
                "page_age": result.page_age,
                # Clients send this back unread, so it can carry the snippet to later turns.
                "encrypted_content": _SNIPPET_PREFIX + base64.b64encode(result.snippet.encode()).decode(),
            }
            for result in outcome
        ]
    return {"type": "web_search_tool_result", "tool_use_id": call["id"], "content": content}


def searches_in(turns: Sequence[Message]) -> list[TurnBlock]:
    """The results of searches in a history."""
    said = (turn.content for turn in turns if turn.role == "assistant" and isinstance(turn.content, list))
    return [block for blocks in said for block in blocks if block.type == "web_search_tool_result"]


def is_own(result: TurnBlock) -> bool:
    return bool(_OWN_ID.fullmatch(result.tool_use_id or ""))


def replayed(turns: Sequence[Message]) -> list[Message]:
    """The same history, with each search as a call and its result."""
    return [each for turn in turns for each in (_replayed_turn(turn) if searches_in([turn]) else [turn])]


def _replayed_turn(turn: Message) -> Iterator[Message]:
    assert isinstance(turn.content, list)
    answered = {block.tool_use_id for block in searches_in([turn])}
    said: list[TurnBlock] = []
    results: list[TurnBlock] = []
    round = None
    for block in turn.content:
        checkpoint()
        if block.type == "web_search_tool_result":
            results.append(_as_result(block))
            continue
        is_search = block.type == "server_tool_use" and block.id in answered
        its_round, id = _split_id(block.id) if is_search else (round, "")
        # The client's own calls were made together with the searches before them.
        if results and block.type != "tool_use" and not (is_search and its_round == round):
            yield from (Message(said, "assistant"), Message(results, "user"))
            said, results = [], []
        round = its_round
        said.append(
            TurnBlock("tool_use", id=id, name=block.name or "web_search", input=block.input)
            if is_search
            else block
        )
    yield Message(said, "assistant")
    if results:
        yield Message(results, "user")


def _split_id(id: str | None) -> tuple[str, str]:
    own = _OWN_ID.fullmatch(id or "")
    return (own[1], own[2]) if own else (id or "", id or "")


def _as_result(block: TurnBlock) -> TurnBlock:
    try:
        content = jsontext.decode(block.content, jsontext.ANY)
    except jsontext.BadJson:
        content = None
    if isinstance(content, list):
        text = (
            "\n\n".join(_described(each) for each in content if isinstance(each, dict))
            or "There are no results."
        )
    else:
        code = content.get("error_code") if isinstance(content, dict) else None
        text = f"The search was not made ({code}). There are no results."
        if code == "max_uses_exceeded":
            text += " Do not search again; answer with what you have."
    id = _split_id(block.tool_use_id)[1] or "search"
    return TurnBlock("tool_result", content=Raw(msgspec.json.encode(text)), tool_use_id=id)


def _described(result: Json) -> str:
    checkpoint()
    sealed = str(result.get("encrypted_content"))
    try:  # a provider's own is of no use to another back end
        snippet = (
            base64.b64decode(sealed.removeprefix(_SNIPPET_PREFIX))
            if sealed.startswith(_SNIPPET_PREFIX)
            else b""
        )
    except ValueError:
        snippet = b""
    lines = result.get("title"), result.get("url"), result.get("page_age"), snippet.decode(errors="replace")
    return "\n".join(line for line in lines if line and isinstance(line, str))
