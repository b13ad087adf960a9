"""Work that cannot take turns runs on a thread, so that the worker goes on serving."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.server import KEY, eventually

# The gateway, in which one function blocks its thread from when `began` is made until it is removed.
HELD_APP = """
import os, pathlib, pkgutil
import gevent.monkey
from gateway import create_app

holder, _, name = os.environ["HELD"].rpartition(".")
function, began = pkgutil.resolve_name(os.environ["HELD"]), pathlib.Path(__file__).with_name("began")

def held(*arguments):
    began.touch()
    while began.exists():
        gevent.monkey.get_original("time", "sleep")(0.01)
    return function(*arguments)

setattr(pkgutil.resolve_name(holder), name, held)
app = create_app()
"""


@pytest.mark.parametrize(
    ("function", "path", "status"),
    [
        ("gateway.accounts.records.RecordReader.read", "/v1/usage/0123", 404),
        ("gateway.web.metrics.generate_latest", "/metrics", 200),
        ("jinja2.Template.render", "/admin/sign-in", 200),
    ],
)
def test_others_are_served_during_a_slow_query_scrape_or_page(serve, tmp_path, function, path, status):
    (tmp_path / "held.py").write_text(HELD_APP)
    command = [sys.executable, "-m", "gunicorn", "--pythonpath", tmp_path, "held:app"]
    server = serve(command=command, HELD=function, GATEWAY_METRICS_TOKEN=KEY, GATEWAY_ADMIN_SECRET=KEY)
    with ThreadPoolExecutor() as pool:
        headers = {"authorization": f"Bearer {KEY}"}
        slow = pool.submit(requests.get, server.url + path, headers=headers, timeout=60)
        eventually((tmp_path / "began").exists)
        try:
            assert server.post().ok and not slow.done()
        finally:
            (tmp_path / "began").unlink()
        assert slow.result().status_code == status
