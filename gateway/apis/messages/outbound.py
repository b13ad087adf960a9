"""Messages as a back end's API."""

from gateway.apis.base import BackendRequest
from gateway.apis.messages.counting import count_tokens, prompt_pieces
from gateway.apis.messages.decoder import MessageDecoder
from gateway.apis.messages.diagnosis import diagnose
from gateway.apis.messages.encoder import encode
from gateway.apis.messages.layout import LAYOUT
from gateway.apis.messages.models import list_models
from gateway.concurrency.fairness import checkpoint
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


decoder = MessageDecoder


def bound_searches(sent: BackendRequest) -> int:
    most, tools = 0, sent.body.get("tools")
    for tool in tools if isinstance(tools, list) else ():
        checkpoint()
        if str(tool.get("type")).startswith("web_search_"):
            tool["max_uses"] = search_bound(tool.get("max_uses"))
            most += tool["max_uses"]
    return most
