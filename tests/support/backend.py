"""One scripted Chat Completions back end, on real sockets, for all tests."""

import contextlib
import json
import select
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}


class Says:
    """A good answer. A step is text, a delta, raw event bytes, or an Event to wait for.

    `end` is "done" (with [DONE]), "close" (a clean end without it) or "cut" (the connection drops).
    `before` is an Event to wait for before the response head.
    """

    def __init__(self, *steps, finish="stop", usage=USAGE, end="done", before=None, **choice):
        self.steps = [{"content": step} if isinstance(step, str) else step for step in steps]
        self.finish, self.usage, self.end, self.before, self.choice = finish, usage, end, before, choice

    def events(self, with_usage=True):
        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk(step) if isinstance(step, dict) else step for step in self.steps)
        if self.finish:
            yield chunk({}, finish_reason=self.finish, **self.choice)
        if self.usage and with_usage:
            yield sse({"choices": [], "usage": self.usage})
        if self.end == "done":
            yield b"data: [DONE]\n\n"

    def whole(self):
        message, calls = {"role": "assistant", "content": None}, {}
        for delta in (step for step in self.steps if isinstance(step, dict)):
            for name, value in delta.items():
                if name != "tool_calls":
                    message[name] = message[name] + value if message.get(name) else value
            for part in delta.get("tool_calls", ()):
                merged = calls.setdefault(part["index"], {"function": {"name": "", "arguments": ""}})
                merged |= {name: value for name, value in part.items() if name not in ("index", "function")}
                merged["function"]["name"] = part["function"].get("name") or merged["function"]["name"]
                merged["function"]["arguments"] += part["function"].get("arguments", "")
        if calls:
            message["tool_calls"] = list(calls.values())
        choice = {"index": 0, "message": message, "finish_reason": self.finish, **self.choice}
        return {"id": "c-1", "object": "chat.completion", "choices": [choice], "usage": self.usage}


@dataclass
class Answers:
    """Any status and body, whatever was asked for."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Trickles:
    """A chunked response, framing and all, in the given writes. A step may be an Event to wait for."""

    steps: list


def refuses(message, status=400, **details):
    return Answers(status, {"error": {"message": message, **details}})


def sse(data):
    return b"data: %b\n\n" % json.dumps(data, ensure_ascii=False).encode()


def chunk(delta, **choice):
    return sse({"id": "c-1", "choices": [{"index": 0, "delta": delta, "finish_reason": None, **choice}]})


def call(name=None, arguments=None, index=0, id="call_0", **more):
    """A delta with one tool-call fragment; None leaves a field out."""
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    fragment = {"index": index, "id": id, "type": "function", "function": function, **more}
    return {"tool_calls": [{key: value for key, value in fragment.items() if value is not None}]}


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    connection: int  # the client's port

    @property
    def body(self):
        return json.loads(self.raw)


class FakeBackend:
    """`script` is a Says, an Answers, or a function of the request body that returns one."""

    def __init__(self, port=0, tls=None):
        self.reset()
        self._connections = set()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.backend = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.script = Says("Hello.")
        self.models = [{"id": "small"}]
        self.routes = {}  # other POST paths, each with a script
        self.pages = {}  # GET paths, each with an Answers or a function that returns one
        self.seen = []  # every POST
        self.hung_up = threading.Event()  # the gateway closed a stream before its end

    @property
    def bodies(self):
        return [seen.body for seen in self.seen]

    @property
    def sent(self):
        return self.seen[-1].body

    def listing(self, path, headers):
        return Answers(200, {"object": "list", "data": self.models})

    def drop_connections(self):
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.backend = self.server.backend
        self.backend._connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.backend._connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_GET(self):
        page = self.backend.pages.get(self.path) or self.backend.listing(self.path, self.headers)
        self._answer(page() if callable(page) else page)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.backend.seen.append(Seen(self.path, headers, raw, self.client_address[1]))
        is_chat = self.path.partition("?")[0].endswith("/chat/completions")
        script = self.backend.routes.get(self.path, self.backend.script if is_chat else Answers(404, {}))
        try:
            body = json.loads(raw)
        except ValueError:
            body, script = {}, refuses("The body cannot be parsed.", 500)
        script = script(body) if callable(script) else script
        if isinstance(script, Answers):
            self._answer(script)
            return
        if isinstance(script, Trickles):
            self._trickle(script.steps)
            return
        if script.before:
            self._wait_for(script.before)
        if body.get("stream"):
            self._stream(script, "stream_options" in body)
            return
        for step in script.steps:
            if isinstance(step, threading.Event):
                self._wait_for(step)
        if script.end == "cut":
            raise ConnectionError
        self._answer(Answers(200, script.whole()))

    def _answer(self, answer):
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        headers = {"content-type": "application/json", "content-length": len(body)} | answer.headers
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _begin_stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _trickle(self, steps):
        self._begin_stream()
        for step in steps:
            self._wait_for(step) if isinstance(step, threading.Event) else self.wfile.write(step)
            time.sleep(0.002)

    def _stream(self, says, with_usage):
        self._begin_stream()
        hung_up = self.backend.hung_up
        try:
            for step in says.events(with_usage):
                if isinstance(step, threading.Event):
                    self._wait_for(step)
                else:
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(step), step))
        except ConnectionError:
            hung_up.set()
            raise
        if says.end == "cut":
            raise ConnectionError
        self.wfile.write(b"0\r\n\r\n")

    def _wait_for(self, event):
        hung_up, poll = self.backend.hung_up, select.poll()
        poll.register(self.connection, select.POLLIN)
        while not event.wait(0.01):
            if poll.poll(0):
                hung_up.set()
                raise ConnectionError
