"""Break the protocol on purpose, one rule at a time: some random schedule must catch each break."""

import dataclasses

import pytest

from tests.simulation.dice import draw
from tests.simulation.referee import Violation
from tests.simulation.world import World
from wayside.protocol import fleet, roadside, steps
from wayside.protocol.coordinator import Coordinator
from wayside.protocol.ledger import Ledger
from wayside.protocol.participant import Participant
from wayside.protocol.presence import Presence
from wayside.protocol.tally import Tally
from wayside.sharing import fixed_point


def _reuse_number(abort, *arguments):
    journal, record = abort(*arguments)
    return journal.but(last_number=journal.last_number - 1), record


def _trust_first_shares(recover, shares, threshold):
    recovered = recover(dict(sorted(shares.items())[:threshold]), threshold)
    return dataclasses.replace(recovered, verified=len(shares) > threshold)


def _keep_result(next_duty, participant):
    result, duty = participant._result, next_duty(participant)
    participant._result = result
    return duty


def _blame_regardless(publish, fleet, journal, outcome, now):
    ended, record = publish(fleet, journal, outcome, now)
    return steps._end(ended, journal.round.blame), record


def _forget_promises(init, unit, member, ledger, keep):
    init(unit, member, Ledger(trusts_from=ledger.trusts_from), keep)


def _wrong_cohort(decode, total, sizes, scales, cohort):
    return decode(total, sizes, scales, cohort * 1.001)


def _trusting_ledger(*_):
    return Ledger(trusts_from=0)


def _name_the_first(_, __, points):
    return ["rsu-1"] * len(points)


def _unchanged(_, ledger, *__):
    return ledger


def _never(*_):
    return None


# The invariant that must break; what is replaced; its replacement, which gets the original first; and the
# faults that a schedule needs to have a chance, so that no time goes to the others.
BREAKS = {
    "the mean is slightly off": ("exact mean", fixed_point, "decode_mean", _wrong_cohort, ""),
    "spare shares go unchecked": ("exact mean", fleet, "recover", _trust_first_shares, "lie-sum-craftily"),
    "a ledger takes any key": ("one key", Ledger, "with_listing", _unchanged, "pry"),
    "a ledger takes any set": ("one set", Ledger, "with_chosen", _unchanged, "pry"),
    "a restart forgets": ("one (key|set)", roadside.Roadside, "__init__", _forget_promises, "pry kill"),
    "a wiped RSU rejoins at once": ("one (key|set)", roadside, "fresh_ledger", _trusting_ledger, "pry wipe"),
    "an aborted number is reused": ("fresh number", steps, "abort", _reuse_number, "garbage"),
    "a shared result is kept": ("shared once", Participant, "next_duty", _keep_result, ""),
    "an unverified round blames": ("unverified", steps, "publish", _blame_regardless, "oversize"),
    "the wrong RSU is named": ("honest RSU", fleet.Fleet, "names", _name_the_first, "lie-sum"),
    "dead vehicles are awaited": ("liveness", Presence, "is_gone", _never, "kill"),
    "a stall goes unnoticed": ("liveness", Tally, "is_stalled", _never, "wipe"),
    "a lack of RSUs goes unsaid": ("true status", Coordinator, "_rsu_shortage", _never, ""),
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_invariants_catch_it_when(name, monkeypatch):
    invariant, owner, attribute, replacement, needs = BREAKS[name]
    original = getattr(owner, attribute)
    monkeypatch.setattr(owner, attribute, lambda *arguments: replacement(original, *arguments))
    with pytest.raises(Violation, match=f"^{invariant}:"):
        for schedule in map(draw, range(1_000)):
            if {fault.do for fault in schedule.faults} >= set(needs.split()):
                World(schedule).run()
