import contextlib

import hypothesis
import pytest

from tests.support.backend import FakeBackend
from tests.support.postgres import Postgres
from tests.support.search import FakeSearch
from tests.support.server import BACKEND_KEY, Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _shared_backend():
    with contextlib.closing(FakeBackend()) as backend:
        yield backend


@pytest.fixture
def backend(_shared_backend):
    _shared_backend.reset()
    yield _shared_backend
    _shared_backend.drop_connections()


@pytest.fixture
def new_backend():
    """Makes more back ends, or one that a test may kill."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(FakeBackend(**options)))


@pytest.fixture(scope="session")
def _shared_search():
    with contextlib.closing(FakeSearch()) as search:
        yield search


@pytest.fixture
def search(_shared_search):
    _shared_search.reset()
    return _shared_search


def _one_backend(backend):
    return {"GATEWAY_BACKEND_URL": backend.url, "GATEWAY_BACKEND_KEY": BACKEND_KEY, "GATEWAY_MODEL": "small"}


@pytest.fixture(scope="session")
def _shared_gateway(_shared_backend, tmp_path_factory):
    variables = _one_backend(_shared_backend) | {"GATEWAY_REQUESTS_PER_MINUTE": 100_000}
    server = Server(tmp_path_factory.mktemp("gateway"), **variables)
    with server.running():
        yield server


@pytest.fixture
def gateway(_shared_gateway, backend):
    """A server with default settings in front of `backend`, for tests that teach it nothing."""
    return _shared_gateway


@pytest.fixture
def serve(backend, tmp_path):
    """Starts a server of the test's own: in front of `backend`, or as the TOML text `config` says."""
    with contextlib.ExitStack() as stack:

        def start(config=None, *, wait=True, **options):
            settings = _one_backend(backend)
            if config:
                settings = {"GATEWAY_CONFIG": tmp_path / "gateway.toml"}
                settings["GATEWAY_CONFIG"].write_text(config)
            server = Server(tmp_path, **settings | options)
            stack.callback(server.kill)
            return server.wait_until_ready() if wait else server

        yield start


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/gateway.db"
    return request.getfixturevalue("postgres").new_database()
