"""Messages as a back end's API."""

from gateway.apis.base import BackendRequest
from gateway.apis.messages.counting import count_tokens, prompt_pieces
from gateway.apis.messages.decoder import MessageDecoder
from gateway.apis.messages.diagnosis import diagnose
from gateway.apis.messages.encoder import encode
from gateway.apis.messages.layout import LAYOUT
from gateway.apis.messages.models import list_models

__all__ = ["LAYOUT", "count_tokens", "decoder", "diagnose", "encode", "list_models", "prompt_pieces"]


def decoder(sent: BackendRequest) -> MessageDecoder:
    return MessageDecoder(sent)
