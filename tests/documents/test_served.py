"""PDFs of several organisations, through a real server."""

import contextlib
import json
import socket

import psutil

from tests.support.pdf import document, pdf, words
from tests.support.server import KEY, eventually
from tests.support.translation import user


def test_slow_files_keep_no_other_organisation_waiting_and_stop_when_their_client_leaves(serve, backend):
    server = serve()
    server.cli("orgs", "create", "calm")
    key, worker = server.cli("keys", "create", "calm"), psutil.Process(*server.worker_pids)
    with contextlib.ExitStack() as clients:
        for letter in "abc":
            slow = document(pdf(*[words(letter) * 50_000] * 100))
            body = json.dumps({"max_tokens": 9, "messages": [user(slow)]})
            head = f"POST /v1/messages HTTP/1.1\r\nhost: x\r\nx-api-key: {KEY}\r\ncontent-length: {len(body)}"
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(f"{head}\r\n\r\n{body}".encode())
        slow_child, *_ = eventually(worker.children)

        assert server.post(key=key, messages=[user(document(pdf(words("High tide"))))]).ok
        assert "High tide" in json.dumps(backend.sent)
        assert worker.children() == [slow_child]
    eventually(lambda: not worker.children(), 5)
