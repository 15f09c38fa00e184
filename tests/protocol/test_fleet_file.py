import json

import pytest

from tests.protocol.table import Table
from wayside.errors import InputError
from wayside.protocol.fleet import Fleet, Policy


@pytest.mark.parametrize("rsus", range(11))
def test_only_a_majority_of_two_to_nine_rsus_is_a_threshold(rsus):
    for threshold in range(-1, 12):
        if 2 <= threshold <= rsus <= 9 and 2 * threshold > rsus:
            Policy(threshold=threshold).check(rsus)
        else:
            with pytest.raises(InputError):
                Policy(threshold=threshold).check(rsus)


def test_it_reads_the_same_however_an_editor_saved_it(table):
    text, key = table.fleet.to_signed_json(table.authority.key), table.service.trust.key
    compact = json.dumps(json.loads(text), sort_keys=True).encode()
    for saved in (text, compact, b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")):
        assert Fleet.from_signed_json(saved, key) == table.fleet


def test_an_edited_foreign_newer_or_broken_file_is_refused(table):
    text, key = table.fleet.to_signed_json(table.authority.key), table.service.trust.key
    for saved, reason in (
        (text.replace(b'"smallest_cohort": 3', b'"smallest_cohort": 2'), "was edited"),
        (table.fleet.to_signed_json(Table().authority.key), "another fleet's CA"),
        (text.replace(b'"format": 1', b'"format": 2'), "has format 2"),
        (text[:200], "damaged"),
        (b"[" * 100_000, "damaged"),
        (b"[]", "damaged"),
    ):
        with pytest.raises(InputError, match=reason):
            Fleet.from_signed_json(saved, key)


def test_a_fleet_that_forbids_unverified_rounds_needs_one_more_rsu():
    assert Policy(publish_unverified=False).quorum == 4
    with pytest.raises(InputError, match="takes 4 RSUs"):
        Policy(publish_unverified=False).check(3)
