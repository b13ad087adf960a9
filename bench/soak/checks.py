"""What must be true after a soak. Each check yields what it finds wrong."""

import statistics
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from bench.answers import Usage
from bench.soak.evidence import Evidence
from bench.soak.jobs import Fault, Leaving
from bench.soak.traffic import CLIENTS
from gateway.accounts.reports import View

PRICE = {"input": "0.7", "cached_input": "0.11", "output": "3"}  # for a million tokens
LONG_RUN = 300  # seconds; in a shorter one, caches and pools are still filling

_MOST_GROWTH = 1.05


def coverage(evidence: Evidence) -> Iterator[str]:
    """Every kind of fault happened"""
    happened = {*evidence.faults, *(each.leaving for each in evidence.sightings)}
    yield from (f"no {kind}" for kind in (*Fault, *Leaving) if kind not in happened)
    if all(record["outcome"] != "lost" for record in _records(evidence).values()):
        yield "the killed worker left no request behind"


def service(evidence: Evidence) -> Iterator[str]:
    """Requests that met no fault were answered"""
    for each in evidence.sightings:
        excused = each.faults or each.leaving or each.saw_the_kill or each.reply.status == 429
        if not (each.reply.whole or excused):
            yield f"job {each.job}: {each.reply.status} {each.reply.error}"
    if sum(each.reply.whole for each in evidence.sightings) <= len(evidence.sightings) / 2:
        yield "most requests got no answer"


def honesty(evidence: Evidence) -> Iterator[str]:
    """No broken answer was passed as whole"""
    for each in evidence.sightings:
        if each.reply.whole and not each.intact:
            yield f"job {each.job}, after {', '.join(each.faults) or 'no fault'}: {each.reply.text!r}"


def privacy(evidence: Evidence) -> Iterator[str]:
    """No masked address reached a back end"""
    yield from (f"job {job}" for job in evidence.unmasked)


def crashes(evidence: Evidence) -> Iterator[str]:
    """No 500, no traceback and no hang"""
    for each in evidence.sightings:
        if each.reply.status == 500 or each.reply.error.startswith("TimeoutError"):
            yield f"job {each.job}: {each.reply.error}"
    yield from (f"record {id}" for id, record in _records(evidence).items() if record["status"] == 500)
    for number, line in enumerate(evidence.log.splitlines(), 1):
        if "Traceback" in line:
            yield f"a traceback at line {number} of the server's log"


def records(evidence: Evidence) -> Iterator[str]:
    """Each whole answer has one record, with the usage that its client saw"""
    by_id = _records(evidence)
    uses = Counter(each.reply.id for each in evidence.sightings if each.reply.whole)
    yield from (f"{count} answers have the id {id!r}" for id, count in uses.items() if count > 1)
    for each in evidence.sightings:
        reply, record = each.reply, by_id.get(each.reply.id)
        if reply.whole:
            booked = record and (record["outcome"], record["organisation"], _usage(record))
            if booked != ("ok", each.organisation, reply.usage) or reply.usage != each.true_usage:
                yield f"job {each.job} used {each.true_usage}, saw {reply.usage} and has the record {record}"
        elif record and record["outcome"] == "ok" and not each.saw_the_kill:
            yield f"job {each.job} failed, but is recorded as answered"
    may_be_answered = sum(bool(e.reply.whole or e.leaving or e.saw_the_kill) for e in evidence.sightings)
    if (answered := sum(record["outcome"] == "ok" for record in by_id.values())) > may_be_answered:
        yield f"{answered} records of answers, for at most {may_be_answered} answers"


def money(evidence: Evidence) -> Iterator[str]:
    """Each balance equals its ledger, and the credit less the records' cost"""
    for account in evidence.accounts:
        for record in account.records:
            priced = zip(_usage(record), map(Decimal, PRICE.values()), strict=True)
            if Decimal(record["cost"]) != sum(tokens * price for tokens, price in priced) / 10**6:
                yield f"the cost is not that of the tokens: {record}"
        balance = Decimal(account.organisation["balance"])
        ledger = sum(Decimal(entry["amount"]) for entry in account.ledger)
        left = account.credit - sum(Decimal(record["cost"]) for record in account.records)
        if not balance == ledger == left:
            yield f"{account.organisation['name']}: balance {balance}, ledger {ledger}, by the records {left}"


def slots(evidence: Evidence) -> Iterator[str]:
    """No slot or reservation is held"""
    for organisation in (account.organisation for account in evidence.accounts):
        if organisation["in_flight"] or Decimal(organisation["reserved"]):
            yield "{name}: {in_flight} in flight, {reserved} reserved".format(**organisation)
    for worker in evidence.at_end:
        yield from (f"a worker holds a slot of {name}" for name in worker.holding_slots)


def sockets(evidence: Evidence) -> Iterator[str]:
    """No socket has leaked"""
    before = min(worker.other_sockets for worker in evidence.at_start)
    for worker in evidence.at_end:
        if worker.other_sockets > before:
            yield f"a worker has {worker.other_sockets} sockets beside its pools, and began with {before}"
        if worker.kept_connections > CLIENTS:
            yield f"a worker keeps {worker.kept_connections} connections to a back end, for {CLIENTS} clients"


def greenlets(evidence: Evidence) -> Iterator[str]:
    """No greenlet has leaked"""
    before = min(worker.greenlets for worker in evidence.at_start)
    for worker in evidence.at_end:
        if worker.greenlets > before:
            yield f"a worker has {worker.greenlets} greenlets, and began with {before}"


def memory(evidence: Evidence) -> Iterator[str]:
    """Memory is flat"""
    _, early, _, late = memory_by_quarter(evidence)
    if late > early * _MOST_GROWTH:
        yield f"{early:.0f} MiB in the second quarter of the run, {late:.0f} MiB in the last"


def memory_by_quarter(evidence: Evidence) -> list[float]:
    samples = evidence.memory_mib
    return [statistics.median(samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4]) for n in range(4)]


def findings(evidence: Evidence) -> dict[str, list[str]]:
    checks = [coverage, service, honesty, privacy, crashes, records, money, slots, sockets, greenlets]
    checks += [memory] if evidence.seconds >= LONG_RUN else []
    return {str(check.__doc__): list(check(evidence)) for check in checks}


def _records(evidence: Evidence) -> dict[str, View]:
    return {record["generation_id"]: record for account in evidence.accounts for record in account.records}


def _usage(record: View) -> Usage:
    return Usage(record["input_tokens"], record["cached_tokens"], record["output_tokens"])
