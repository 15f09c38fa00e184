from collections import Counter

import pytest

from wayside.selection.cohort import Attendance, appoint, in_time, sample
from wayside.selection.reputation import Standing


def test_turns_come_in_proportion_to_reputation_and_nobody_starves():
    reputations = {f"v{number}": 0.9 if number < 500 else 0.3 for number in range(1_000)}
    attendance, turns = {}, Counter()
    for number in range(1, 121):
        turns.update(invited := sample(reputations, attendance, number, 100))
        attendance |= dict.fromkeys(invited, Attendance(number))
    good, bad = ([turns[name] for name in reputations if reputations[name] == level] for level in (0.9, 0.3))
    assert sum(good) / sum(bad) == pytest.approx(3, rel=0.15)
    assert max(good) - min(good) <= 2 < min(bad)


def test_a_slight_lead_in_reputation_does_not_win_every_spare_place():
    standings, attendance, turns = dict.fromkeys("abcde", Standing()), {}, Counter()
    for number in range(1, 51):
        reputations = {name: standing.reputation for name, standing in standings.items()}
        turns.update(invited := sample(reputations, attendance, number, 3))
        attendance |= dict.fromkeys(invited, Attendance(number))
        standings |= {name: standings[name].after(0) for name in invited}
    assert 25 <= min(turns.values()) <= max(turns.values()) <= 35


def test_a_newcomer_cannot_judge_and_equals_take_turns():
    reputations = {"new": Standing().reputation, "once": Standing().after(0).reputation}
    assert appoint(reputations, 1, 3) == []
    reputations |= {"fair": 0.75} | {f"v{number}": 0.9 for number in range(6)}
    assert {name for number in range(20) for name in appoint(reputations, number, 3)} == {
        f"v{n}" for n in range(6)
    }


def test_fedcs_leaves_the_slow_out_and_tries_them_again_later():
    attendance = {name: Attendance(1, seconds) for name, seconds in zip("abcd", (1, 2, 2, 9), strict=True)}
    assert in_time("abcde", attendance, 2, 3) == (list("abce"), 3)
    assert in_time("abcde", attendance, 12, 3) == (list("abcde"), 3)
    assert in_time("abcde", {}, 1, 3) == (list("abcde"), None)
