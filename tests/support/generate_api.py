"""A fourth API, like Ollama's /api/generate without streams. A test installs it as a package of its own."""

from types import SimpleNamespace

from gateway import jsontext
from gateway.apis import validation
from gateway.apis.base import Api, BackendRequest
from gateway.apis.content import Content
from gateway.apis.decoder import Decoder, decode_answer
from gateway.apis.model_list import list_models
from gateway.apis.refusals import diagnosis
from gateway.conversation.blocks import Message
from gateway.conversation.events import End, Text
from gateway.conversation.request import Request
from gateway.conversation.usage import Usage
from gateway.privacy.layout import TEXT, Layout, shape

PATH = "/api/generate"


def parse(body, headers, cache=None):
    given = validation.decode_body(body, jsontext.ANY)
    return Request("generate", [Message(given["prompt"], "user")], stop_sequences=given.get("stop", ()))


class Writer:
    def __init__(self, request, generation_id, model):
        self._texts = []

    def new_call_id(self):
        return "call"

    def write(self, events):
        self._texts += [event.text for event in events if isinstance(event, Text)]
        return b""

    def finish(self, usage):
        counts = {"prompt_eval_count": usage.prompt_tokens, "eval_count": usage.output_tokens}
        return jsontext.encode({"response": "".join(self._texts)} | counts)


def encode(request, options):
    sent = BackendRequest(options, PATH)
    texts = [text for turn in request.messages for text in Content(sent).pieces(turn.content)]
    sent.body = {"model": options.model, "prompt": "\n".join(texts)}
    return sent


class GenerateDecoder(Decoder):
    is_finished, usage = False, Usage()

    def _read_payload(self, payload):
        given = decode_answer(payload, jsontext.ANY)
        self._add(Text(given["response"]))
        self.usage = Usage(given["prompt_eval_count"], output_tokens=given["eval_count"])
        self.is_finished = self.is_done = True

    def _end_answer(self):
        self._add(End("end_turn"))


inbound = SimpleNamespace(
    PATH=PATH,
    parse=parse,
    translate=lambda request: request,
    writer=Writer,
    error_body=lambda error, generation_id: {"error": error.message},
)
outbound = SimpleNamespace(
    LAYOUT=Layout(fields=shape("model"), conversation="prompt", item=TEXT, preamble=()),
    encode=encode,
    prompt_pieces=lambda body: [body["prompt"]],
    decoder=lambda sent: GenerateDecoder(),
    diagnose=lambda response, sent, context: diagnosis.diagnose(response, sent.body, context),
    list_models=list_models,
)
API = Api("generate", inbound, outbound)
