"""Chat Completions as a back end's API."""

from gateway.apis.base import BackendRequest
from gateway.apis.chat.counting import count_tokens, prompt_pieces
from gateway.apis.chat.decoder import ChatDecoder
from gateway.apis.chat.encoder import encode
from gateway.apis.chat.layout import LAYOUT
from gateway.apis.model_list import list_models
from gateway.apis.refusals import diagnosis
from gateway.apis.refusals.diagnosis import Diagnosis, RefusalContext
from gateway.errors import BackendErrorResponse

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


decoder = ChatDecoder


def diagnose(response: BackendErrorResponse, sent: BackendRequest, context: RefusalContext) -> Diagnosis:
    return diagnosis.diagnose(response, sent.body, context)


def bound_searches(sent: BackendRequest) -> int:
    return 0  # the fields that would ask for them are withheld
