"""Requests that wait: for a slot, for reserved funds, and for a place at a back end."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.accounts.quota import TooManyInFlight
from gateway.relay.connection import ClientConnection
from gateway.relay.slots import Slot, Slots
from tests.support.backend import Says
from tests.support.server import KEY, eventually
from tests.support.translation import user

AGENT = {"X-Claude-Code-Session-Id": "run-1"}


@pytest.fixture
def pool():
    with ThreadPoolExecutor(32) as pool:
        yield pool


class Gate:
    """A back end's script that holds each answer until it is let through, and notes who was there at once."""

    def __init__(self):
        self.events, self.order, self.most = [], [], 0
        self.is_open = False

    def __call__(self, body):
        self.order.append(body["messages"][0]["content"])
        self.events.append(event := threading.Event())
        self.most = max(self.most, sum(not each.is_set() for each in self.events))
        if self.is_open:
            threading.Timer(0.05, event.set).start()
        return Says("Hi", before=event)

    def open(self):
        self.is_open = True
        for event in self.events:
            event.set()


@pytest.mark.parametrize("workers", [1, 3])
def test_agents_wait_their_turn_and_others_are_refused_at_once(serve, backend, pool, workers):
    gateway, backend.script = serve(GATEWAY_CONCURRENCY=2, WEB_CONCURRENCY=workers), (gate := Gate())
    agents = [pool.submit(gateway.post, headers=AGENT) for _ in range(8)]
    eventually(lambda: len(gate.order) == 2)
    assert gateway.post().status_code == 429
    gate.open()
    assert ([each.result().status_code for each in agents], gate.most) == ([200] * 8, 2)


@pytest.mark.parametrize(("queue", "headers"), [("all", {}), ("none", AGENT)])
def test_the_wait_has_an_end(serve, backend, pool, queue, headers):
    timeout = 0.3 if queue == "all" else 100
    gateway = serve(GATEWAY_CONCURRENCY=1, GATEWAY_QUEUE=queue, GATEWAY_QUEUE_TIMEOUT=timeout)
    backend.script = gate = Gate()
    pool.submit(gateway.post)
    eventually(lambda: gate.order)
    refused = gateway.post(headers=headers)
    gate.open()
    assert (refused.status_code, gateway.request_lines[0]["duration_ms"] >= 300) == (429, queue == "all")


def test_the_queue_is_in_order_and_bounded_and_a_key_blocks_only_itself(pool):
    slots, served = Slots(), []

    def wait(slot):
        with contextlib.suppress(TooManyInFlight):
            slots.acquire(slot, ClientConnection(None), float("inf"))
            served.append(slot)

    def queue(slot):
        before = len(slots._semaphores["acme"].waiting)
        threading.Thread(target=wait, args=[slot], daemon=True).start()
        eventually(lambda: len(slots._semaphores["acme"].waiting) > before)
        return slot

    wait(script := Slot("acme", "script", 2, 1))
    wait(person := Slot("acme", "person", 2))
    scripts = [queue(Slot("acme", "script", 2, 1)) for _ in range(64)]
    wait(Slot("acme", "script", 2, 1))  # there is no place for it
    first, second = queue(Slot("acme", "person", 2)), queue(Slot("acme", "person", 2))
    for done, following in ((person, first), (script, scripts[0]), (first, second)):
        slots.release(done)
        eventually(lambda following=following: served[-1] is following)
    assert len(served) == 5


def test_parallel_requests_wait_for_reserved_credit_and_do_not_overspend(serve, backend, pool):
    gateway = serve(f'backends.b.url = "{backend.url}"\nmodels.small.price = {{input = 0, output = 1000}}')
    gateway.cli("credit", "add", "default", "0.15")  # the worst case of one request, and the real cost of 30
    backend.script = gate = Gate()
    gate.open()
    statuses = list(pool.map(lambda _: gateway.post().status_code, range(6)))
    assert (statuses, gateway.get("/v1/usage").json()["organisation"]["balance"]) == ([200] * 6, "0.12")


def test_a_back_ends_cap_holds_over_all_workers_and_is_shared_fairly(serve, backend, pool, database_url):
    gateway = serve(
        GATEWAY_BACKEND_CONCURRENCY=2, WEB_CONCURRENCY=3, GATEWAY_CONCURRENCY=20, DATABASE_URL=database_url
    )
    gateway.cli("orgs", "create", "calm")
    calm, backend.script = gateway.cli("keys", "create", "calm"), (gate := Gate())

    def in_flight(key):
        return gateway.get("/v1/usage", key).json()["organisation"]["in_flight"]

    asked = [pool.submit(gateway.post, messages=[user("busy")]) for _ in range(12)]
    eventually(lambda: in_flight(KEY) == 12 and len(gate.order) == 2)
    asked.append(pool.submit(gateway.post, key=calm, messages=[user("calm")]))
    eventually(lambda: in_flight(calm))
    gate.open()
    assert ([each.result().status_code for each in asked], gate.most) == ([200] * 13, 2)
    assert gate.order.index("calm") < 6


def test_a_full_back_end_gives_way_to_another_or_ends_in_a_429(serve, backend, new_backend, pool):
    other = new_backend()
    config = f"""
        queue_timeout = 0
        backends.a = {{url = "{backend.url}", concurrency = 1}}
        backends.b = {{url = "{other.url}", concurrency = 1}}
        models.small.backends = ["a", "b"]
    """
    gateway = serve(config)
    backend.script = other.script = gate = Gate()
    history = [user("Go"), {"role": "assistant", "content": "Well?"}, user("On")]
    asked = [pool.submit(gateway.post, messages=history) for _ in range(2)]
    eventually(lambda: backend.seen and other.seen)
    refused = gateway.post()
    gate.open()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
    assert {each.result().headers["X-Gateway-Backend"] for each in asked} == {"a", "b"}
