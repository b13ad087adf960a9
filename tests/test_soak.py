"""The soak's short form, and proof that each of its checks can fail."""

import asyncio
import copy

from bench.answers import Usage
from bench.replies import Reply
from bench.soak import checks
from bench.soak.neighbours import Neighbours
from bench.soak.run import soak


def harms(evidence):
    """For each way of going wrong: the check that must notice, and a harmed copy of the evidence."""

    def harmed(check, part, **changes):
        duplicate = copy.deepcopy(evidence)
        target = part(duplicate)
        for name, value in changes.items():
            target.update({name: value}) if isinstance(target, dict) else setattr(target, name, value)
        return check, duplicate

    def everything(evidence):
        return evidence

    def answered(evidence):
        return next(e for e in evidence.sightings if e.reply.whole and not (e.faults or e.saw_the_kill))

    def reply(evidence):
        return answered(evidence).reply

    def account(evidence):
        return evidence.accounts[0]

    def organisation(evidence):
        return account(evidence).organisation

    def worker(evidence):
        return evidence.at_end[0]

    yield harmed(checks.coverage, everything, faults={})
    yield harmed(checks.service, reply, whole=False)
    yield harmed(checks.honesty, answered, intact=False)
    yield harmed(checks.privacy, everything, unmasked=[1])
    yield harmed(checks.crashes, reply, status=500)
    yield harmed(checks.crashes, everything, log="Traceback (most recent call last):")
    yield harmed(checks.records, reply, id="unrecorded")
    yield harmed(checks.records, reply, usage=Usage(0, 0, 0))
    yield harmed(checks.records, reply, whole=False)
    yield harmed(checks.money, organisation, balance="1.00")
    yield harmed(checks.money, account, ledger=account(evidence).ledger[1:])
    yield harmed(checks.money, lambda evidence: account(evidence).records[0], output_tokens=10**6)
    yield harmed(checks.slots, organisation, in_flight=1)
    yield harmed(checks.slots, organisation, reserved="0.01")
    yield harmed(checks.slots, worker, holding_slots=["acme"])
    yield harmed(checks.sockets, worker, other_sockets=worker(evidence).other_sockets + 1)
    yield harmed(checks.sockets, worker, kept_connections=100)
    yield harmed(checks.greenlets, worker, greenlets=worker(evidence).greenlets + 1)
    yield harmed(checks.memory, everything, memory_mib=list(range(200, 230)))


def test_faults_leave_no_leak_no_false_answer_and_true_books(tmp_path):
    evidence = asyncio.run(soak(tmp_path, seconds=20, seed=1))

    assert {check: found for check, found in checks.findings(evidence).items() if found} == {}
    for check, harmed in harms(evidence):
        assert any(check(harmed)), f"{check.__name__} noticed nothing"


def test_each_check_on_the_hostile_tenants_neighbour_can_fail():
    good = Neighbours([Reply(200, whole=True, text="All is well.", seconds=0.9)], peak_mib=399)
    bad = Neighbours([Reply(503, seconds=1.1)], peak_mib=400, log="Traceback (most recent call last):")
    assert not any(good.findings().values())
    assert all(bad.findings().values())
