import numpy as np
import pytest

from wayside.safety import text
from wayside.safety.fusion import Mission
from wayside.safety.gnss import signals
from wayside.safety.gnss.case import run_case
from wayside.safety.pacbayes.recipe import Prior, Recipe


def test_the_code_is_satellite_ones_gold_code():
    code = signals.coarse_code()
    assert int("".join("1" if chip < 0 else "0" for chip in code[:10]), 2) == 0o1440
    assert {int(code @ np.roll(code, shift)) for shift in range(1, 1023)} == {-65, -1, 63}


def test_a_tone_has_the_papers_power_and_band():
    random = np.random.default_rng(0)
    assert np.var(signals.received("none", 50, random)) == pytest.approx(1, abs=0.06)
    for _ in range(10):
        samples = signals.received("CWI", 50, random)
        assert np.mean(abs(samples) ** 2) == pytest.approx(10 ** (9.5) / 2.046e6, rel=0.01)
        offset = np.fft.fftfreq(len(samples), 1 / 2.046e6)[abs(np.fft.fft(samples)).argmax()]
        assert 3.799e6 <= 4.092e6 + offset <= 4.201e6


@pytest.mark.parametrize(
    ("kind", "sweeps", "pauses"), [("CWI", 0, 0), ("SCWI", 1, 0), ("LFI", 1, 0), ("pulsed", 0, 1)]
)
def test_each_jammer_leaves_its_own_track(kind, sweeps, pauses):
    image = signals.spectrogram(signals.received(kind, 50, np.random.default_rng(1)), 228)
    lit = image.max(0) > 100
    assert (np.ptp(image.argmax(0)[lit]) > 15, lit.mean() < 0.7) == (sweeps, pauses)


@pytest.mark.usefixtures("seeded_torch")
def test_the_case_gives_the_papers_tree_and_says_what_it_cannot_show():
    summary = run_case("small", 50, Recipe(Prior.DATA_FREE, steps=3, draws=40), Mission(0, 1)).summary
    assert f"{summary['fault_tree']['as_published']:.6e}" == "8.079763e-05"
    bound = summary["conditional_gaussian"]["bound"]
    assert summary["fault_tree"]["with_certificate"] == pytest.approx(1 - (1 - bound) * (1 - 4.079927e-5))
    assert "say nothing of real ones" in text.describe_bounds(summary)
