"""Anthropic's Messages API."""

from gateway.apis.base import Api
from gateway.apis.messages import inbound

API = Api("messages", inbound, None)  # type: ignore[arg-type]
