"""The Open-PSA expressions that give a basic event its probability. Times are in hours."""

import math
import operator
from collections.abc import Callable
from functools import reduce


def exponential(rate: float, time: float) -> float:
    _require_not_negative(rate, time)
    return -math.expm1(-rate * time)


def _repairable(on_demand: float, rate: float, repair_rate: float, time: float) -> float:
    _require_not_negative(on_demand, 1 - on_demand, rate, repair_rate)
    total = rate + repair_rate
    settled = exponential(total, time)
    return on_demand * (1 - settled) + (rate / total * settled if total else 0)


def _weibull(scale: float, shape: float, delay: float, time: float) -> float:
    _require_not_negative(scale, shape, delay, time)
    return -math.expm1(-math.pow(max(0, time - delay) / scale, shape))


def _periodic_test(rate: float, interval: float, first_test: float, time: float) -> float:
    """Tests and repairs take no time. At the instant of a test the value is the one just before it."""
    _require_not_negative(interval, first_test)
    untested = time if time <= first_test else (time - first_test) % interval or interval
    return exponential(rate, untested)


def _require_not_negative(*values: float) -> None:
    if min(values) < 0:
        raise ValueError("an argument is out of range")


def _fold(function: Callable[[float, float], float]) -> Callable[..., float]:
    return lambda *values: reduce(function, values)


# By element name and number of arguments; None stands for any number from one on.
FUNCTIONS: dict[tuple[str, int | None], Callable[..., float]] = {
    ("pi", 0): lambda: math.pi,
    ("neg", 1): operator.neg,
    ("abs", 1): abs,
    ("exp", 1): math.exp,
    ("log", 1): math.log,
    ("log10", 1): math.log10,
    ("sqrt", 1): math.sqrt,
    ("pow", 2): math.pow,
    ("add", None): _fold(operator.add),
    ("sub", None): _fold(operator.sub),
    ("mul", None): _fold(operator.mul),
    ("div", None): _fold(operator.truediv),
    ("min", None): _fold(min),
    ("max", None): _fold(max),
    ("mean", None): lambda *values: math.fsum(values) / len(values),
    ("exponential", 2): exponential,
    ("GLM", 4): _repairable,
    ("Weibull", 4): _weibull,
    ("periodic-test", 4): _periodic_test,
    # A random deviate stands for its mean.
    ("uniform-deviate", 2): lambda low, high: (low + high) / 2,
    ("normal-deviate", 2): lambda mean, std: mean,
    ("lognormal-deviate", 2): lambda mu, sigma: math.exp(mu + sigma**2 / 2),
    ("lognormal-deviate", 3): lambda mean, error_factor, level: mean,
    ("gamma-deviate", 2): operator.mul,
    ("beta-deviate", 2): lambda alpha, beta: alpha / (alpha + beta),
}
