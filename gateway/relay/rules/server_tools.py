"""Declines a request that depends on a tool which only a provider's own servers can run."""

from gateway.apis import APIS
from gateway.config import Backend
from gateway.conversation import tools
from gateway.conversation.events import End, Event, Text
from gateway.conversation.request import Request, ToolChoice


def runs_them(request: Request, backend: Backend) -> bool:
    """Whether the back end is sent the request's server tools, and runs them itself."""
    return request.api == backend.api_for(request.api) and APIS[request.api].runs_server_tools(
        backend.profile
    )


def out_of_reach(request: Request, backend: Backend) -> list[str]:
    """The names of such tools. A model that is told to use one that it lacks would invent the results."""
    if not request.tools or runs_them(request, backend):
        return []
    match request.tool_choice or ToolChoice():
        case ToolChoice(type="tool", name=name):
            missing = [tool for tool in request.tools if tool.name == name and not tools.is_callable(tool)]
        case ToolChoice(type="any") if not any(map(tools.is_callable, request.tools)):
            missing = list(request.tools)
        case ToolChoice(type="auto") if all(map(tools.is_server_tool, request.tools)):
            missing = list(request.tools)
        case _:
            missing = []
    return [str(tool.name or tool.type) for tool in missing]


def decline(names: list[str]) -> list[Event]:
    text = (
        f"The {', '.join(names)} tool is unavailable on this gateway. It was not run; there are no results."
    )
    return [Text(text), End("end_turn")]
