import json
import socket
from pathlib import Path

import pytest

from tests.support.server import HELLO, KEY


@pytest.fixture
def key_of():
    """Makes an organisation on a running server, and gives its key."""

    def create(gateway, name, *options):
        gateway.cli("orgs", "create", name, *options)
        return gateway.cli("keys", "create", name)

    return create


@pytest.fixture
def open_request():
    """Sends a request, or only so many bytes of its body, and gives the socket."""
    clients = []

    def send(gateway, key=KEY, path="/v1/messages", length=None, **fields):
        body = json.dumps({"messages": HELLO} | fields).encode()
        clients.append(client := socket.create_connection(("127.0.0.1", gateway.port), 30))
        head = f"POST {path} HTTP/1.1\r\nhost: a\r\nx-api-key: {key}\r\ncontent-length: {length or len(body)}"
        client.sendall(f"{head}\r\n\r\n".encode() + body)
        return client

    yield send
    for client in clients:
        client.close()


@pytest.fixture
def peak_mib():
    """The most memory that a server's master and worker have had, added up."""

    def peak(gateway):
        statuses = [
            Path(f"/proc/{pid}/status").read_text() for pid in (gateway.process.pid, *gateway.worker_pids)
        ]
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024

    return peak
