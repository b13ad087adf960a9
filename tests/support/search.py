"""A search provider that answers as SearXNG, Brave and Tavily document."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SEARCH_KEY = "search-key-1234"
PAGES = [
    ("https://tides.example/today", "Tide table", "High water is at 14:05."),
    ("https://www.boats.example/news/1", "Boats & more", "The fleet is in."),
    ("https://nottides.example/", "Offers", "Buy an umbrella."),
]


class FakeSearch:
    def __init__(self):
        self.reset()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.search = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.pages = PAGES
        self.reply = None  # a status and a body, in place of the usual answer
        self.asked = []  # each request's parameters

    @property
    def queries(self):
        return [each.get("q") or each["query"] for each in self.asked]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        provider = {"/search": self._searxng, "/res/v1/web/search": self._brave}[url.path]
        self._answer(provider, dict(parse_qsl(url.query)))

    def do_POST(self):
        assert self.path == "/search"
        self._answer(self._tavily, json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def _answer(self, provider, asked):
        search = self.server.search
        search.asked.append(asked)
        status, body = search.reply or provider(asked, search.pages)
        written = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-length", len(written))
        self.end_headers()
        self.wfile.write(written)

    def _searxng(self, asked, pages):
        if asked.get("format") != "json":
            return 200, b"<html></html>"
        results = [
            {"url": url, "title": title, "content": text, "publishedDate": None} for url, title, text in pages
        ]
        return 200, {"query": asked["q"], "results": results, "unresponsive_engines": []}

    def _brave(self, asked, pages):
        too_much = len(asked["q"]) > 400 or len(asked["q"].split()) > 50 or int(asked["count"]) > 20
        if (
            too_much
            or self.headers["x-subscription-token"] != SEARCH_KEY
            or self.headers["accept"] != "application/json"
        ):
            return 422, {"type": "ErrorResponse", "error": {"status": 422}}
        results = [
            {"url": url, "title": title.replace("&", "&amp;"), "description": f"<strong>{text}</strong>"}
            for url, title, text in pages
        ]
        return 200, {"type": "search", "query": {"original": asked["q"]}} | (
            {"web": {"results": results}} if pages else {}
        )

    def _tavily(self, asked, pages):
        if self.headers["authorization"] != f"Bearer {SEARCH_KEY}":
            return 401, {"detail": {"error": "Unauthorized: missing or invalid API key."}}
        if len(asked["query"]) > 400 or asked["max_results"] > 20:
            return 400, {"detail": {"error": "Invalid request."}}
        results = [{"url": url, "title": title, "content": text, "score": 0.5} for url, title, text in pages]
        return 200, {"query": asked["query"], "results": results}
