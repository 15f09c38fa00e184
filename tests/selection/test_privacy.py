"""All that the reputation service and t - 1 RSUs receive in private mode, pooled."""

import io
from collections import defaultdict

import numpy as np
import pytest

from tests.support.fleet import IMPORT_TESTS, ProcessFleet
from tests.support.model import SIZE, update_of
from tests.support.wiretap import heard
from wayside.proto.v1.round_pb2 import KIND_UPDATE, Header, SketchRequest, SketchShare
from wayside.proto.v1.rsu_pb2 import Chunk, CopyRequest, EnvelopePart
from wayside.protocol.envelope import envelope_name, open_bundle
from wayside.protocol.wire import digest
from wayside.sharing.field import HALF, combine, from_bytes, to_signed
from wayside.sharing.shares import ShareReader, Workspace, unmask
from wayside.sharing.sketch import Sketcher
from wayside_services.credentials import load_member
from wayside_services.testbed.processes import Launch

COALITION = ("reputation", "rsu-1", "rsu-2")
ROUNDS, VEHICLES = 4, 4


class Pool:
    def __init__(self, fleet):
        self.records = fleet.client.rounds()
        self.tapes = {name: heard(fleet.out / f"{name}.tape") for name in COALITION}
        self.rsus = {name: load_member(fleet.member(name), "rsu") for name in ("rsu-1", "rsu-2", "rsu-3")}
        self.fleet = self.rsus["rsu-1"].fleet
        self.messages = [message for tape in self.tapes.values() for message in tape]
        self.everything = b"".join(wire for _, wire in self.messages)
        parts = self.parsed(EnvelopePart)
        manifests = [each.manifest for each in parts + self.parsed(CopyRequest) if each.HasField("manifest")]
        self.manifests = {envelope_name(each.label): each for each in manifests}
        contents = [each.content for each in parts + self.parsed(Chunk) if each.content]
        self.contents = {digest(content): content for content in contents}

    def parsed(self, kind, messages=None):
        return [kind.FromString(wire) for name, wire in messages or self.messages if name == kind.__name__]

    def envelopes(self):
        for manifest in self.manifests.values():
            header = Header.FromString(manifest.label.header.payload)
            if header.body_hash in self.contents:
                yield manifest, header, from_bytes(self.contents[header.body_hash])

    def seeds(self, manifest, header, *rsus):
        opened = [open_bundle(self.rsus[rsu], header, manifest.bundles) for rsu in rsus]
        return {number: seed for seeds in opened for number, seed in seeds.items()}

    def secret(self, manifest, header, body):
        """What the coalition must not learn, opened with a third RSU's key."""
        return unmask(body, list(self.seeds(manifest, header, *self.rsus).values()))


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    fleet = ProcessFleet(tmp_path_factory.mktemp("privacy"), vehicles=VEHICLES, options=["--rounds", ROUNDS])
    for name in COALITION:
        arguments = ["-m", "tests.support.wiretap", str(fleet.out / f"{name}.tape"), "--"]
        fleet.launches[name] = Launch(
            arguments + fleet.launches[name].arguments[2:], environment=IMPORT_TESTS
        )
    with fleet:
        fleet.until(lambda status: status["state"] == "finished")
        return Pool(fleet)


def test_each_update_and_gradient_stays_under_a_pad_whose_seed_nobody_received(pool):
    kinds = defaultdict(int)
    for manifest, header, body in pool.envelopes():
        kinds[header.kind == KIND_UPDATE] += 1
        known, secret = pool.seeds(manifest, header, "rsu-1", "rsu-2"), pool.secret(manifest, header, body)
        (lacking,) = set(pool.seeds(manifest, header, "rsu-3").values()) - set(known.values())
        assert lacking not in pool.everything
        assert secret[:4].tobytes() not in pool.everything

        truth = update_of(
            header.vehicle if header.kind == KIND_UPDATE else f"the gradient of {header.vehicle}"
        )
        assert truth[:4].tobytes() not in pool.everything
        assert np.corrcoef(to_signed(secret), truth)[0, 1] > 0.999
        best_guess = to_signed(unmask(body, list(known.values())))
        assert abs(np.corrcoef(best_guess, truth)[0, 1]) < 6 / SIZE**0.5
        assert best_guess.std() == pytest.approx(HALF / 3**0.5, rel=0.05)
    assert kinds[True] >= VEHICLES * (ROUNDS - 1)
    assert kinds[False] >= 3


def test_the_service_gets_only_shares_of_one_sketch_of_each_and_of_the_sum(pool):
    tape = pool.tapes["reputation"]
    assert {kind for kind, _ in tape} == {"Nothing", "Report", "SketchShare", "Chunk"}
    assert max(len(wire) for kind, wire in tape if kind == "Report") < SIZE

    # Shares that lie on a polynomial through the sketch, or the sum, say nothing else.
    secrets = {envelope_name(each[0].label): pool.secret(*each) for each in pool.envelopes()}
    requests = {each.round: each for each in pool.parsed(SketchRequest)}
    assert (
        len(requests) == len({each.SerializeToString() for each in pool.parsed(SketchRequest)}) >= ROUNDS - 1
    )
    sums = [from_bytes(each.content) for each in pool.parsed(Chunk, tape)]
    sketches = pool.parsed(SketchShare, tape)
    assert len(sums) <= 5 * len(pool.records)
    for request in requests.values():
        shares, sketcher = _shares(pool, request), Sketcher(request.key, pool.fleet.sketch_shapes)
        for name, by_rsu in shares.items():
            assert np.array_equal(pool.fleet.recover(by_rsu).secret, secrets[name])
            received = {each.elements for each in sketches if each.envelope == name}
            assert received <= {sketcher.sketch(share).tobytes() for share in by_rsu.values()}
            assert {len(each) for each in received} == {4 * 99}
        updates = [by_rsu for name, by_rsu in shares.items() if _header(pool, name).kind == KIND_UPDATE]
        assert len(updates) >= pool.fleet.policy.smallest_cohort
        totals = [combine([each[rsu] for each in updates], [1] * len(updates)) for rsu in pool.fleet.points]
        sums = [share for share in sums if not any(np.array_equal(share, total) for total in totals)]
    assert not sums


def _header(pool, name):
    return Header.FromString(pool.manifests[name].label.header.payload)


def _shares(pool, request):
    """Every RSU's share of every listed envelope."""
    shares, scheme = {}, pool.fleet.scheme
    for manifest, header, body in pool.envelopes():
        if (name := envelope_name(manifest.label)) in request.envelopes:
            seeds, shares[name] = pool.seeds(manifest, header, *pool.rsus), {}
            for rsu, point in pool.fleet.points.items():
                shares[name][rsu] = np.empty(SIZE, np.uint32)
                ShareReader(scheme, point, seeds, io.BytesIO(body)).fill(shares[name][rsu], Workspace(SIZE))
    return shares
