import pytest

from gateway.apis.chat.layout import LAYOUT
from gateway.privacy import Masker


class Exchange:
    """One user message on its way to a model."""

    def __init__(self, masker, text, organisation):
        self.masking = masker.begin(organisation)
        body = self.masking.mask({"messages": [{"role": "user", "content": text}]}, LAYOUT)
        self.sent = body["messages"][0]["content"]
        self.counts = self.masking.counts

    def restore(self, pieces, json=False):
        restorer = self.masking.restorer(json=json)
        return "".join(map(restorer.feed, pieces)) + restorer.flush()


@pytest.fixture(scope="session")
def masker():
    return Masker(b"a secret for tests")


@pytest.fixture(scope="session")
def send(masker):
    return lambda text, organisation="acme", masker=masker: Exchange(masker, text, organisation)
