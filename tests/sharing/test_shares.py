import io
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sharing import naive
from wayside.sharing import pads
from wayside.sharing.field import BLOCK, P, combine
from wayside.sharing.recovery import SharesDisagree, recover
from wayside.sharing.shares import Scheme, ShareReader, mask
from wayside.sharing.summing import add_shares

SCHEMES = [Scheme(t, j) for t, j in [(2, 2), (2, 3), (3, 4), (3, 5), (4, 5), (4, 7), (5, 9), (9, 9)]]
elements = st.one_of(st.sampled_from([0, 1, P // 2, P // 2 + 1, P - 1]), st.integers(0, P - 1))
vectors = st.lists(elements, min_size=1, max_size=12)


def seeds_for(scheme, number):
    return [np.random.default_rng([number, index]).bytes(32) for index in range(len(scheme.sets))]


def share_out(scheme, uploads):
    """Each RSU's share of the sum of (secret, seeds) uploads, from only the seeds that it is given."""
    bodies = []
    for secret, seeds in uploads:
        mask(body := np.array(secret, np.uint32), seeds)
        bodies.append(body.tobytes())
    shares = {}
    for point in range(1, scheme.rsus + 1):
        readers = [
            ShareReader(scheme, point, {n: seeds[n] for n in scheme.seeds_of(point)}, io.BytesIO(body))
            for (_, seeds), body in zip(uploads, bodies, strict=True)
        ]
        add_shares(
            shares.setdefault(point, np.zeros(len(uploads[0][0]), np.uint32)), readers, [1] * len(readers)
        )
    return shares


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
@given(secret=vectors, number=st.integers(0, 2**32))
def test_shares_are_points_of_the_naive_polynomial(scheme, secret, number):
    seeds = seeds_for(scheme, number)
    shares = share_out(scheme, [(secret, seeds)])
    polynomials = naive.polynomials(secret, seeds, scheme.threshold, scheme.rsus)
    for point, share in shares.items():
        assert share.tolist() == [naive.evaluate(polynomial, point) for polynomial in polynomials]
    last = dict(list(shares.items())[-scheme.threshold :])
    assert [naive.secret_from({x: int(y[i]) for x, y in last.items()}) for i in range(len(secret))] == secret
    assert recover(last, scheme.threshold).secret.tolist() == secret


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_every_quorum_recovers_the_sum_across_blocks(scheme):
    secrets = np.random.default_rng(0).integers(0, P, (3, BLOCK + 77))
    shares = share_out(scheme, [(secret, seeds_for(scheme, i)) for i, secret in enumerate(secrets)])
    for quorum in itertools.combinations(shares, scheme.threshold):
        recovered = recover({point: shares[point] for point in quorum}, scheme.threshold)
        assert np.array_equal(recovered.secret, secrets.sum(axis=0) % P)
        assert not recovered.verified


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_any_t_minus_one_rsus_lack_exactly_one_pad(scheme):
    for coalition in itertools.combinations(range(1, scheme.rsus + 1), scheme.threshold - 1):
        known = {seed for point in coalition for seed in scheme.seeds_of(point)}
        assert len(scheme.sets) - len(known) == 1


@given(liar=st.integers(1, 5), index=st.integers(0, 9), error=st.integers(1, P - 1))
def test_a_wrong_share_is_named_with_five_and_detected_with_four(liar, index, error):
    scheme, secret = Scheme(3, 5), list(range(10))
    shares = share_out(scheme, [(secret, seeds_for(scheme, 0))])
    assert recover(shares, 3).wrong == ()
    shares[liar][index] = (int(shares[liar][index]) + error) % P
    recovered = recover(shares, 3)
    assert (recovered.secret.tolist(), recovered.wrong, recovered.verified) == (secret, (liar,), True)
    del shares[liar % 5 + 1]
    with pytest.raises(SharesDisagree):
        recover(shares, 3)


def test_two_wrong_shares_are_named_among_nine_and_never_accepted_among_five():
    for scheme, outcome in ((Scheme(5, 9), (2, 4)), (Scheme(3, 5), None)):
        shares = share_out(scheme, [([7, 8], seeds_for(scheme, 0))])
        shares[2][0] ^= 1
        shares[4][1] ^= 1
        if outcome:
            assert recover(shares, scheme.threshold).wrong == outcome
        else:
            with pytest.raises(SharesDisagree):
                recover(shares, scheme.threshold)


def test_fewer_than_t_shares_recover_nothing():
    with pytest.raises(ValueError, match="fewer than the threshold"):
        recover({1: np.zeros(1, np.uint32), 2: np.zeros(1, np.uint32)}, 3)


@given(st.lists(st.tuples(st.integers(0, 2**32 - 1), st.integers(-P, P)), min_size=1, max_size=30))
def test_combining_reduces_any_words_that_a_peer_may_send(terms):
    result = combine([np.array([word], np.uint32) for word, _ in terms], [factor for _, factor in terms])
    assert result[0] == sum(word * factor for word, factor in terms) % P


def test_a_pad_is_the_aes_ctr_stream_whatever_the_block_size():
    pad = pads.Pad(seed := bytes(range(32)))
    drawn = np.concatenate([pad.fill(np.empty(size, np.uint32)) for size in (1, 6, BLOCK, 33)])
    assert drawn.tolist() == naive.pad(seed, drawn.size)


def test_the_word_that_equals_p_is_drawn_again():
    seed, position = (229073).to_bytes(32, "big"), 3309  # Found by search.
    assert naive.stream_words(seed, 0, position + 1)[position] == P
    pad = pads.Pad(seed)
    drawn = np.concatenate([pad.fill(np.empty(size, np.uint32)) for size in (100, position)])
    assert drawn.tolist() == naive.pad(seed, drawn.size)
    assert drawn.max() < P
    mask(masked := np.zeros(drawn.size, np.uint32), [seed])
    assert masked.tolist() == [-element % P for element in drawn.tolist()]
    pads.Pad(seed).add_to(total := np.zeros(drawn.size, np.uint64), 5, masked)
    assert (total % P).tolist() == [5 * element % P for element in drawn.tolist()]


def test_an_upload_that_ends_early_is_an_error():
    scheme = Scheme(2, 3)
    reader = ShareReader(scheme, 1, dict(enumerate(seeds_for(scheme, 0))), io.BytesIO(bytes(39)))
    with pytest.raises(EOFError):
        add_shares(np.zeros(10, np.uint32), [reader], [1])
