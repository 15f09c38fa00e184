"""Upper confidence bounds on an error rate. Plain numbers in and out, all in float64."""

import math
from collections.abc import Callable

from scipy import special

from wayside.errors import InputError

# Maurer's form of the PAC-Bayes theorem is proved from this size on.
MIN_EXAMPLES = 8
MAX_EXAMPLES = 10**15


def binary_kl(q: float, p: float) -> float:
    """The divergence of a coin of bias `q` from one of bias `p`."""
    if p >= 1:
        return 0.0 if q >= 1 else math.inf
    misses = 0.0 if q >= 1 else (1 - q) * (math.log1p(-q) - math.log1p(-p))
    return float(special.rel_entr(q, p)) + misses


def kl_inverse(q: float, budget: float) -> float:
    """The largest p with kl(q, p) <= budget. Bisection returns its upper end, so it errs upwards."""
    if not (0 <= q <= 1 and budget >= 0):
        raise ValueError(f"kl_inverse needs a rate in [0, 1] and a budget >= 0, not {q} and {budget}")
    low, high = q, 1.0
    while low < (middle := (low + high) / 2) < high:
        if binary_kl(q, middle) > budget:
            high = middle
        else:
            low = middle
    return high


def kl_inverse_slopes(q: float, budget: float) -> tuple[float, float]:
    """The derivatives of `kl_inverse` by `q` and by `budget`, from the implicit function theorem."""
    q = min(max(q, 1e-9), 1 - 1e-6)
    p = min(kl_inverse(q, budget), 1 - 1e-9)
    steepness = (1 - q) / (1 - p) - q / p
    return math.log(p * (1 - q) / (q * (1 - p))) / steepness, 1 / steepness


def complexity(divergence: float, examples: int, delta: float) -> float:
    """The PAC-Bayes-kl budget. `examples` counts only those that the prior never saw."""
    if examples < MIN_EXAMPLES:
        raise InputError(f"a certificate needs at least {MIN_EXAMPLES} independent examples, not {examples}")
    return (divergence + math.log(2 * math.sqrt(examples) / delta)) / examples


def monte_carlo_bound(sampled_error: float, draws: int, delta: float) -> float:
    """Bound the posterior's empirical error from independent draws, which need not be alike in law."""
    return kl_inverse(sampled_error, math.log(2 / delta) / draws)


def hoeffding_bound(mean_loss: float, examples: int, delta: float) -> float:
    """The test bound for independent losses anywhere in [0, 1], such as a drive's mean loss."""
    return kl_inverse(mean_loss, -math.log(delta) / examples)


def clopper_pearson(errors: float, examples: int, delta: float) -> float:
    """The exact one-sided test bound for losses that are 0 or 1."""
    if errors >= examples:
        return 1.0
    return float(special.betainccinv(errors + 1, examples - errors, delta))


def holdout_bound(mean_loss: float, examples: int, rows: int, delta: float) -> tuple[float, str]:
    """The test bound that the data's grouping allows, and its name. `rows` are graded 0 or 1."""
    if rows == examples:
        return clopper_pearson(mean_loss * examples, examples, delta), "Clopper-Pearson"
    return hoeffding_bound(mean_loss, examples, delta), "Chernoff-Hoeffding"


def vc_bound(error: float, dimension: int, examples: int, delta: float) -> float:
    if dimension >= examples:
        return 1.0
    capacity = dimension * (math.log(2 * examples / dimension) + 1)
    return min(1.0, error + math.sqrt((capacity + math.log(4 / delta)) / examples))


def examples_needed(enough: Callable[[int], bool]) -> int | None:
    """The fewest examples for which `enough`, once true always true, holds; None if no amount does."""
    if not enough(MAX_EXAMPLES):
        return None
    low, high = 0, MAX_EXAMPLES
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def check_deltas(*deltas: float) -> None:
    if not (all(delta > 0 for delta in deltas) and sum(deltas) < 1):
        shown = " + ".join(map(str, deltas))
        raise InputError(f"each delta must be above 0 and their sum below 1, not {shown}")
