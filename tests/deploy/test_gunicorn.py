"""What gateway/server relies on in gunicorn and gevent beyond their manuals. Read this after an upgrade."""

import inspect

import gevent.socket
import gevent.ssl
import pytest
from gunicorn.arbiter import Arbiter
from gunicorn.config import Config
from gunicorn.http import wsgi
from gunicorn.http.unreader import SocketUnreader
from gunicorn.workers.base_async import AsyncWorker
from gunicorn.workers.ggevent import GeventWorker

from gateway.server.connection import Connection
from gateway.server.worker import Worker


def test_each_override_has_the_parameters_of_gunicorns_method():
    overrides = {name for name, value in vars(Worker).items() if inspect.isfunction(value) and name[0] != "_"}
    assert "handle_request" in overrides
    for name in overrides:
        ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (Worker, GeventWorker))
        assert len(ours) == len(theirs), name


@pytest.mark.parametrize(
    ("function", "fragment"),
    [
        pytest.param(AsyncWorker.handle, "with self.timeout_ctx():", id="heads are read in timeout_ctx"),
        pytest.param(AsyncWorker.handle, "except StopIteration", id="StopIteration closes a connection"),
        pytest.param(
            Config.__getattr__, "self.settings[name].get()", id="settings are read as a last resort"
        ),
        pytest.param(SocketUnreader.chunk, ".recv(", id="all reading is by recv"),
        pytest.param(wsgi.Response.should_close, "req.should_close()", id="a request can force a close"),
        pytest.param(Arbiter.manage_workers, ".age", id="surplus workers are stopped by age"),
        pytest.param(Arbiter.manage_workers, "self.num_workers", id="num_workers is the number kept"),
        pytest.param(Arbiter.stop, "self.LISTENERS = []", id="a master that is stopping has no listeners"),
    ],
)
def test_gunicorn_works_as_we_assume(function, fragment):
    assert fragment in inspect.getsource(function)


def test_on_reload_runs_between_the_reset_of_num_workers_and_the_new_workers():
    source = inspect.getsource(Arbiter.reload)
    assert source.index("self.setup(") < source.index("on_reload(") < source.index("spawn_worker(")


def test_a_connection_hides_no_private_name_of_gevents_sockets():
    ours = {name for name in vars(Connection) if not name.startswith("__")}
    assert ours & {*dir(gevent.socket.socket), *dir(gevent.ssl.SSLSocket)} == {"recv", "sendall"}
