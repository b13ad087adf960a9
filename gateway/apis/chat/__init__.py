"""OpenAI's Chat Completions API."""

from gateway.apis.base import Api
from gateway.apis.chat import inbound, outbound

API = Api("chat", inbound, outbound, has_blocks=False)
