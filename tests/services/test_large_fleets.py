"""Fleets that are larger than a cohort, a process or a gRPC message."""

from collections import Counter

from tests.support.fleet import ProcessFleet
from wayside.proto.v1.round_pb2 import Label, Receipt, Report, SealedReview
from wayside.protocol.fleet import MAX_COHORT, MAX_JUDGES
from wayside.protocol.roadside import MAX_REVIEW_BYTES
from wayside_services.rsu.news import News
from wayside_services.testbed.bench import Workload, running_fleet

GRPC_LIMIT = 4 * 2**20


def test_a_fleet_larger_than_its_cohort_takes_fair_turns(tmp_path):
    options = ["--cohort", 3, "--rounds", 6]
    with ProcessFleet(tmp_path, vehicles=6, rsus=2, threshold=2, train_s=0, options=options) as fleet:
        fleet.until(lambda status: status["state"] == "finished")
        cohorts = [record["selected"] for record in fleet.client.rounds()]
        fleet.assert_model_is_exact()
    turns = Counter(vehicle for cohort in cohorts for vehicle in cohort)
    assert list(map(len, cohorts)) == [3] * 6
    assert list(turns.values()) == [3] * 6
    assert all(len({*cohorts[n], *cohorts[n + 1]}) == 6 for n in range(5))  # Nobody sits out twice running.


def test_the_benchmark_invites_more_than_a_default_cohort_and_counts_a_judge_in_its_own_round():
    with running_fleet(load := Workload(101, 10_000, rsus=2, threshold=2, processes=1)) as fleet:
        rounds = [fleet.play_round(), fleet.play_round(), fleet.measure_round()]
    assert [len(played.record["selected"]) for played in rounds] == [101] * 3
    assert [len(played.record["judges"]) for played in rounds] == [0, 0, 3]
    assert [played.figures["upload_bytes"] // (4 * load.parameters) for played in rounds] == [1, 1, 2]
    assert 0 < rounds[-1].figures["max_error"] < 3e-6


def test_the_largest_round_is_reported_in_messages_that_grpc_takes():
    news, reports = News(), []
    for number in range(MAX_COHORT):  # A label of 5 of 9 names 126 seeds.
        news.add(number, Report(receipts=[Receipt(label=Label(certificate=bytes(6_000)))]))
    for judge in map(str, range(MAX_JUDGES)):
        news.add(judge, Report(reviews={judge: SealedReview(content=bytes(MAX_REVIEW_BYTES))}))
    with news.follow() as backlog:
        while backlog.items:
            reports.append(backlog.move_into(Report(vehicles=["v" * 63] * MAX_COHORT)))
    assert max(report.ByteSize() for report in reports) < GRPC_LIMIT
    assert sum(len(report.receipts) + len(report.reviews) for report in reports) == MAX_COHORT + MAX_JUDGES
