"""A `web_search_call` item is two blocks of the middle form: the call, and its result."""

import re

from msgspec import Raw

from gateway import jsontext
from gateway.apis.responses.body import Item
from gateway.apis.responses.toolset import WEB_SEARCH
from gateway.conversation.blocks import TurnBlock
from gateway.jsontext import Json

_OUR_ID = re.compile(r"ws_([\w-]{1,80})", re.ASCII)


def started(call: Json) -> Json:
    """The item for a `server_tool_use` block."""
    given = call.get("input")
    given = jsontext.decode(given, jsontext.ANY) if isinstance(given, Raw) else given
    query = str(given.get("query", "")) if isinstance(given, dict) else ""
    return {
        "type": "web_search_call",
        "id": f"ws_{call['id'].removeprefix('srvtoolu_')}",
        "status": "in_progress",
        "action": {"type": "search", "query": query, "queries": [query]},
    }


def finished(item: Json, result: Json) -> Json:
    """The item once its `web_search_tool_result` block has come."""
    if not isinstance(found := result.get("content"), list):
        return item | {"status": "failed"}
    sources = [
        {"type": "url", "url": each["url"]} for each in found if isinstance(each, dict) and "url" in each
    ]
    return item | {"status": "completed", "action": item["action"] | {"sources": sources}}


def blocks(item: Item, at: int) -> list[TurnBlock]:
    """The item holds the pages' addresses, but none of their text."""
    action = item.action if isinstance(item.action, dict) else {}
    match action:
        case {"query": str(query)} | {"queries": [str(query), *_]} | {"url": str(query)}:
            pass
        case _:
            query = ""
    sources = action.get("sources")
    urls = [
        each.get("url") for each in (sources if isinstance(sources, list) else ()) if isinstance(each, dict)
    ]
    found: Json | list[Json] = [
        {"type": "web_search_result", "url": url, "title": url, "encrypted_content": ""}
        for url in urls
        if isinstance(url, str)
    ]
    if item.status == "failed":
        found = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    ours = _OUR_ID.fullmatch(item.id or "")
    id = f"srvtoolu_{ours[1] if ours else at}"
    return [
        TurnBlock("server_tool_use", id=id, name=WEB_SEARCH, input=Raw(jsontext.encode({"query": query}))),
        TurnBlock("web_search_tool_result", tool_use_id=id, content=Raw(jsontext.encode(found))),
    ]
