"""Responses as a back end's API."""

from gateway.apis.base import BackendRequest
from gateway.apis.model_list import list_models
from gateway.apis.responses.counting import count_tokens, prompt_pieces
from gateway.apis.responses.decoder import ResponsesDecoder
from gateway.apis.responses.encoder import encode
from gateway.apis.responses.layout import LAYOUT
from gateway.apis.responses.refusals import diagnose

__all__ = ["LAYOUT", "count_tokens", "decoder", "diagnose", "encode", "list_models", "prompt_pieces"]


def decoder(sent: BackendRequest) -> ResponsesDecoder:
    return ResponsesDecoder(sent)
