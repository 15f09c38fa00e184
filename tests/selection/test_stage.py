"""Whole rounds in one process, of a least-squares task whose best model is known."""

import numpy as np
import pytest

from wayside.checkpoint import Checkpoint
from wayside.protocol.envelope import Envelope
from wayside.protocol.fleet import Policy
from wayside.protocol.members import enrol_vehicle, found_fleet
from wayside.protocol.pace import Pace
from wayside.protocol.rounds import Round
from wayside.protocol.worker import Worker
from wayside_services.experiments.stage import Actor, Stage
from wayside_services.testbed.attack_kinds import DATA_KINDS, KINDS, assign_attacks
from wayside_services.testbed.attacks import is_bad, worker_for

NOW, SIZE = 1_800_000_000.0, 30_000
BEST = {
    name: 0.02 * np.random.default_rng(seed).standard_normal(SIZE, np.float32)
    for seed, name in enumerate("ab")
}


class Descent:
    def __init__(self, place, _=None):
        self.place = place

    def train(self, tensors, turn):
        random = np.random.default_rng([self.place, turn.number])
        return {
            name: tensors[name] - 0.1 * slope + 0.002 * random.standard_normal(SIZE, np.float32)
            for name, slope in self.gradient(tensors, turn).items()
        }

    def gradient(self, tensors, turn):
        return {name: tensors[name] - best for name, best in BEST.items()}

    def losses(self, tensors, turn):
        return {name: float(np.square(slope).mean()) for name, slope in self.gradient(tensors, turn).items()}


def play(attacks=(), rounds=6, selection="hybrid", speeds=(1,) * 8, last=None, **policy):
    model = Checkpoint({name: np.zeros(SIZE, np.float32) for name in BEST}, {})
    addresses = [f"rsu:{port}" for port in range(5)]
    founding = found_fleet(Policy(**policy), addresses, model, {"b": ["b"]}, "test", {}, NOW)
    members = [enrol_vehicle(founding.authority, founding.fleet, f"v{n}", NOW) for n in range(len(speeds))]
    assigned = assign_attacks(attacks, len(members))
    workers = [worker_for(member, place, assigned, Descent) for place, member in enumerate(members)]
    if last is not None:
        workers[-1] = last(members[-1], Descent(len(members)))
    actors = [Actor(worker, seconds) for worker, seconds in zip(workers, speeds, strict=True)]
    stage = Stage(founding, actors, model, Pace(rounds, selection=selection), 0, NOW)
    return list(stage.play()), stage


def error(stage):
    return sum(Descent(0).losses(stage.model.tensors, None).values())


@pytest.mark.parametrize("scoring", ["private", "committee"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in DATA_KINDS])
def test_every_bad_update_is_dropped_with_a_reason_and_no_honest_one(kind, scoring):
    records, _ = play([f"{kind}:{1 if kind == 'lying-scorer' else 2}"], rounds=5, scoring=scoring)
    for record in records:
        assert record.state == "published"
        assert record.rejected.keys() == ({"v6", "v7"} if is_bad(kind, record.number) else set())
    assert [len(record.judges) for record in records] == [0, 0, 3, 3, 3]
    assert records[-1].scores["v0"].hybrid.indirect
    assert records[-1].scores["v0"].reputation > 0.8


def test_fedavg_takes_the_poison_that_hybrid_scoring_leaves_out():
    alone, defended, naive = (
        play(speeds=(1,) * 6)[1],
        play(["sign-flip:2"])[1],
        play(["sign-flip:2"], selection="all")[1],
    )
    assert error(defended) == pytest.approx(error(alone), rel=1e-4)
    assert error(naive) > 1.5 * error(alone)


def test_a_play_repeats_exactly():
    assert play(rounds=2)[1].model.to_bytes() == play(rounds=2)[1].model.to_bytes()


def test_momentum_speeds_a_steady_descent():
    assert error(play(momentum=0.6)[1]) < error(play()[1]) / 2


class Secretive(Worker):
    """Seals its seeds to keys that are not the committee's."""

    def seal(self, duty, now) -> Envelope:
        terms = type(duty.round.terms).FromString(duty.round.terms.SerializeToString())
        for label in terms.committee:
            label.Clear()
        return type(duty)(Round(duty.round.hash, terms), duty.model, duty.update).seal(self.member, now)


def test_an_update_that_the_committee_cannot_open_is_dropped():
    records, _ = play(rounds=3, scoring="committee", last=Secretive)
    assert records[-1].rejected == {"v7": "the committee did not receive the update that it shared"}


UNEVEN = (1, 1, 1.2, 1.2, 1.3, 5, 5, 5)


def test_fedcs_stops_waiting_for_the_slow():
    records, _ = play(selection="fedcs", speeds=UNEVEN, rounds=3)
    assert [(len(record.selected), record.seconds) for record in records] == [(8, 5), (5, 1.3), (5, 1.3)]


def test_fedasync_sums_small_buffers_and_takes_the_slow_late():
    records, _ = play(selection="fedasync", speeds=(1, 1.1, 1.2, 1.3, 4), rounds=8)
    assert {len(record.selected) for record in records} == {3}
    assert any(record.scores["v4"].model_age >= 2 for record in records if "v4" in record.selected)


def test_being_slow_lowers_no_reputation():
    records, stage = play(speeds=(1,) * 5 + (200,), rounds=4)
    assert all(record.absent == ["v5"] for record in records[:1])
    assert stage.coordinator.journal.reputations(["v5"])["v5"] >= 0.5
