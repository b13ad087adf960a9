"""Responses as a back end's API."""

from gateway.apis.base import BackendRequest
from gateway.apis.model_list import list_models
from gateway.apis.responses.counting import count_tokens, prompt_pieces
from gateway.apis.responses.decoder import ResponsesDecoder
from gateway.apis.responses.encoder import encode
from gateway.apis.responses.layout import LAYOUT
from gateway.apis.responses.refusals import diagnose
from gateway.apis.responses.toolset import WEB_SEARCH
from gateway.conversation.tools import search_bound

__all__ = [
    "LAYOUT",
    "bound_searches",
    "count_tokens",
    "decoder",
    "diagnose",
    "encode",
    "list_models",
    "prompt_pieces",
]


decoder = ResponsesDecoder


def bound_searches(sent: BackendRequest) -> int:
    if not any(str(tool.get("type")).startswith(WEB_SEARCH) for tool in sent.body.get("tools", ())):
        return 0
    most = search_bound(sent.body.get("max_tool_calls"))
    if "max_tool_calls" not in sent.options.unsupported:
        sent.body["max_tool_calls"] = most
    return most
