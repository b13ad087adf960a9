import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.accounts import turns
from gateway.accounts.turns import FairSemaphore
from gateway.errors import RateLimited


def test_parties_are_served_in_rotation_and_wait_in_bounded_numbers(monkeypatch):
    monkeypatch.setattr(turns, "MOST_WAITING", 2)
    semaphore, served, queued = FairSemaphore(1), [], threading.Semaphore(0)

    class Announcing(threading.Event):
        def wait(self, seconds):
            queued.release()
            return super().wait(20)

    def work(party):
        with semaphore.turn(party, 1):
            served.append(party)

    with ThreadPoolExecutor(4) as pool, semaphore.turn("a", 1):
        monkeypatch.setattr(turns, "new_event", Announcing)
        for party in "aabb":
            pool.submit(work, party)
            queued.acquire()
        with pytest.raises(RateLimited):
            work("a")
    assert served == list("baba")


def test_a_party_that_gives_up_leaves_nothing_behind():
    semaphore = FairSemaphore(2)
    with semaphore.turn("a", 1), pytest.raises(TimeoutError), semaphore.turn("a", 1):
        pass
    with semaphore.turn("a", 1), semaphore.turn("b", 1):
        pass
