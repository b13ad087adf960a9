"""Anthropic's Messages API."""

from gateway.apis.base import Api
from gateway.apis.messages import inbound, outbound

API = Api(
    "messages",
    inbound,
    outbound,
    {"anthropic-version": "2023-06-01"},
    key_header="x-api-key",
    runs_server_tools=lambda profile: profile.server_tools,
)
