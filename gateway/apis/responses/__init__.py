"""OpenAI's Responses API, without its stored state."""

from gateway.apis.base import Api
from gateway.apis.responses import inbound, outbound

API = Api("responses", inbound, outbound, runs_server_tools=lambda profile: not profile.responses_via_chat)
