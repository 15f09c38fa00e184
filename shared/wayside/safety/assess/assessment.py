"""From a model file and held-out frames to a safety case, as JSON data in ARP4761's terms."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.perception.model.store import load_model
from wayside.safety import bounds
from wayside.safety.assess import hazards
from wayside.safety.assess.classifier import CLASSIFIER_ERRS, certify_classifier
from wayside.safety.assess.held_out import HeldOut
from wayside.safety.assess.observation import Observations, observe
from wayside.safety.assess.plan import OBJECTIVE_PER_HOUR, Plan
from wayside.safety.assess.system import System, planned_tree
from wayside.safety.fusion import Mission
from wayside.safety.pacbayes.certificate import Certificate
from wayside.safety.pacbayes.comparison import Comparison
from wayside.safety.pacbayes.recipe import Recipe
from wayside.safety.progress import Stages, quiet_stages
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.model import FaultTree

FORMAT = 1
MIN_DRIVES = 10
_MEASURED = (*hazards.DEFINITIONS, CLASSIFIER_ERRS)
_STEPS, _DRAWS = 600, 200_000

_ASSUMPTIONS = (
    "Drives are independent draws from the conditions in which the vehicle will run. Any shift in "
    "roads, weather or camera voids every figure.",
    "These drives played no part in choosing the model, its settings or the hazards' definitions.",
    "A rate is per frame, averaged within a drive and then over drives. A demand is a frame like these.",
    "The labels are right, and position in the picture stands in for distance and for the ego lane.",
    "Events that were not measured have the values in the tree and are independent of all others.",
)
_COMMON_CAUSES = (
    "The detector, the drivable-area head and the hazard classifier share one trunk and one camera. The "
    "verdict takes the worst dependence among their errors, so the classifier earns no credit as a "
    "redundant channel.",
    "Errors on one trip may come together. Markov's inequality, which needs no independence, turns a rate "
    "per frame into a probability per trip.",
    "The chance that these drives mislead is drawn once for the whole fleet. More vehicles, or more copies "
    "of the model, do not shrink it.",
)


@dataclass(frozen=True)
class Assessment:
    document: dict[str, Any]
    # With each measured event at its bound per trip.
    tree: FaultTree
    classifier: Comparison


def assess(model_file: Path, held_out: HeldOut, plan: Plan, stages: Stages = quiet_stages) -> Assessment:
    bounds.check_deltas(plan.delta, plan.monte_carlo_delta)
    mission = Mission(plan.hours, plan.demands, plan.errors_to_fail)
    target = OBJECTIVE_PER_HOUR[plan.severity] * plan.hours if plan.target is None else plan.target
    if not 0 < target < 1:
        raise InputError(f"the target is a probability per trip between 0 and 1, not {target:g}")
    system, model = System(planned_tree(plan), _MEASURED), load_model(model_file)
    with stages("Running the model") as progress:
        seen = observe(model, held_out, progress)
    drives = len(seen.examples)
    if drives < MIN_DRIVES:
        raise InputError(f"the frames come from {drives} drive(s); an assessment needs at least {MIN_DRIVES}")

    # Shared out, so that the three bounds hold together.
    delta = plan.delta / len(_MEASURED)
    recipe = Recipe(
        steps=_STEPS, draws=_DRAWS, delta=delta, monte_carlo_delta=plan.monte_carlo_delta, seed=plan.seed
    )
    classifier = certify_classifier(seen.examples, recipe, stages)
    rates = {name: _hazard_rate(name, seen, held_out, delta) for name in hazards.DEFINITIONS}

    def per_trip(limits: dict[str, float]) -> dict[str, float]:
        return {name: mission.failure_bound(limits[name]) for name in system.measured}

    def top_bound(limits: dict[str, float]) -> float:
        return system.worst_case(per_trip(limits))

    limits = {name: rate["bound"] for name, rate in rates.items()} | {
        CLASSIFIER_ERRS: classifier.certificate.bound
    }
    tree = replace(system.tree, probabilities=system.tree.probabilities | per_trip(limits))
    verdict: dict[str, Any] = {
        "met": top_bound(limits) <= target,
        "bound": top_bound(limits),
        "target": target,
        "confidence": 1 - (plan.delta + plan.monte_carlo_delta),
    }
    if not verdict["met"]:
        observed = {name: rate["observed"] for name, rate in rates.items()}
        verdict["shortfall"] = _shortfall(seen, observed, classifier.certificate, top_bound, target)
    document = {
        "format": FORMAT,
        "model": {
            "file": model_file.name,
            "sha256": hashlib.sha256(model_file.read_bytes()).hexdigest(),
            **model.config.to_json(),
        },
        "data": {"source": held_out.source, "frames": len(held_out.frames), "drives": drives},
        "verdict": verdict,
        "functional_hazard_assessment": {
            "function": "Perceive the vehicles and the lane ahead",
            "failure_condition": tree.labels.get(system.top, system.top),
            "classification": plan.severity,
            "safety_objective": target,
            "mission": asdict(mission),
        },
        "hazards": rates,
        "hazard_classifier": {
            "question": f"Does the frame show {hazards.NEAR_VEHICLE}?",
            "frames_with_yes": int(seen.examples.labels.sum()),
            **{key: value for key, value in classifier.summary.items() if key != "assumptions"},
        },
        "fault_tree_analysis": {
            "example": not plan.tree,
            "measured_per_trip": per_trip(limits),
            "if_independent": analyse(tree, system.top),
        },
        "common_cause_analysis": list(_COMMON_CAUSES),
        "assumptions": [*held_out.assumptions, *_ASSUMPTIONS, *tree.assumptions],
    }
    return Assessment(document, tree, classifier)


def _hazard_rate(name: str, seen: Observations, held_out: HeldOut, delta: float) -> dict[str, Any]:
    shown = seen.hazards[name]
    observed = seen.examples.mean_loss(shown)
    bound, method = bounds.holdout_bound(observed, len(seen.examples), len(shown), delta)
    return {
        "title": hazards.TITLES[name],
        "definition": hazards.DEFINITIONS[name],
        "observed": observed,
        "bound": bound,
        "confidence": 1 - delta,
        "method": method,
        "covers": "the model as it is, with no weight drawn",
        "frames": [frame.name for frame, hit in zip(held_out.frames, shown.tolist(), strict=True) if hit],
    }


def _shortfall(
    seen: Observations,
    observed: dict[str, float],
    certificate: Certificate,
    top_bound: Callable[[dict[str, float]], float],
    target: float,
) -> dict[str, Any]:
    """Forecasts, not bounds. A count is None where no number of drives would do."""
    drives, frames = len(seen.examples), len(seen.examples.labels)

    def forecast(count: int, errors: float) -> dict[str, float]:
        """The bounds on `count` drives like these, with the error rates multiplied by `errors`."""
        rows = count if frames == drives else count + 1
        limits = {
            name: bounds.holdout_bound(errors * rate, count, rows, certificate.delta)[0]
            for name, rate in observed.items()
        }
        share = max(bounds.MIN_EXAMPLES, count * certificate.examples // drives)
        draws = max(certificate.draws, 100 * count)
        larger = replace(
            certificate, sampled_error=errors * certificate.sampled_error, examples=share, draws=draws
        )
        return limits | {CLASSIFIER_ERRS: larger.bound}

    at_these_rates = bounds.examples_needed(lambda count: top_bound(forecast(count, 1)) <= target)
    return {
        "drives_needed": at_these_rates,
        "more_drives_needed": at_these_rates and max(1, at_these_rates - drives),
        "drives_needed_if_error_free": bounds.examples_needed(
            lambda count: top_bound(forecast(count, 0)) <= target
        ),
        "with_endless_data": top_bound(observed | {CLASSIFIER_ERRS: certificate.sampled_error}),
        "with_a_perfect_model": top_bound(dict.fromkeys(_MEASURED, 0.0)),
    }
