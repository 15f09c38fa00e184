"""Results as a person reads them in a terminal."""

from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

BOUND_NAMES = {
    "conditional_gaussian": "Conditional Gaussian",
    "standard_pac_bayes": "Standard PAC-Bayes",
    "vc": "VC (weights as dimension)",
    "test": "Test",
}


def printable(text: str) -> str:
    """Control characters would steer a terminal, and XML cannot hold them."""
    return "".join(character if character.isprintable() else " " for character in text)


def upwards(bound: float) -> str:
    """Three figures, rounded so that an upper bound stays one."""
    return f"{float(Context(3, ROUND_CEILING).create_decimal(Decimal(f'{bound:.14g}'))):.3g}"


def percent(confidence: float) -> str:
    """Rounded down, to three figures of what is missing from 100."""
    return f"{100 - float(upwards(round(100 * (1 - confidence), 12))):.15g} %"


def describe_trees(document: dict[str, Any], listed: int) -> str:
    lines = []
    for top in document["tops"]:
        lines += [top["name"] + (f": {top['label']}" if top["label"] else "")]
        lines += [f"  Probability: {top['probability']:.7g}"]
        if "cut_sets_omitted" in top:
            lines += [f"  Cut sets were not counted: {top['cut_sets_omitted']}"]
        elif top["cut_sets"] is not None:
            lines += [f"  Minimal cut sets: {top['cut_sets']:,}"]
            for cut_set in top["likeliest_cut_sets"]:
                lines += [
                    f"    {cut_set['probability']:<10.3g} {', '.join(cut_set['events']) or '(no event)'}"
                ]
        if rows := top.get("importance", [])[:listed]:
            lines += ["  Fussell-Vesely   Birnbaum        RAW        RRW  Event"]
            keys = ("fussell_vesely", "birnbaum", "risk_achievement_worth", "risk_reduction_worth")
            for row in rows:
                cells = ("-" if row[key] is None else f"{row[key]:.3g}" for key in keys)
                lines += ["     " + "".join(f"{cell:>11}" for cell in cells) + f"  {row['event']}"]
        if not top["coherent"]:
            lines += ["  The tree has NOT or XOR: upper bounds on its events do not bound its top."]
    return _page(lines, document)


def describe_bounds(summary: dict[str, Any]) -> str:
    lines = [f"{'Bound':<27}{'Error <=':<10}{'Test error':<12}Covers"]
    for key, name in BOUND_NAMES.items():
        row = summary[key]
        title = f"{name} ({row['method']})" if "method" in row else name
        lines += [f"{title:<27}{upwards(row['bound']):<10}{row['test_error']:<12.4f}{row['covers']}"]
    lines += [f"Each at {percent(summary['test']['confidence'])} confidence."]
    if tree := summary.get("fault_tree"):
        lines += ["", f"Receiver failure per flight, with the paper's ten events: {tree['as_published']:.6e}"]
        certified = upwards(tree["with_certificate"])
        lines += [f"With this certificate and {tree['demands']:g} demand(s): at most {certified}"]
        lines += ["", "Inferred:", *(f"- {item}" for item in summary["inferred"])]
    return _page(lines, summary)


def describe_fusion(result: dict[str, Any]) -> str:
    lines = [
        f"Component failure per mission: at most {upwards(result['component_failure'])}, "
        f"at {percent(result['confidence'])} confidence, for the classifier that the bound covers",
        f"  hardware {result['hardware_failure']:.3g}, classifier {upwards(result['classifier_failure'])}",
    ]
    if "accepted" in result:
        lines += [f"The requirement is {'met' if result['accepted'] else 'not met'}."]
        lines += [
            f"Chance that a component is accepted and fails: at most {upwards(result['accepted_and_fails'])}"
        ]
    return _page(lines, result)


def conclusion(document: dict[str, Any]) -> list[str]:
    """An assessment's verdict, and what it would take to change it."""
    verdict, drives = document["verdict"], document["data"]["drives"]
    sentences = [
        f"At {percent(verdict['confidence'])} confidence the failure condition has a probability of at most "
        f"{upwards(verdict['bound'])} per trip. The objective is {verdict['target']:.3g}."
    ]
    if shortfall := verdict.get("shortfall"):
        needed, error_free = shortfall["drives_needed"], shortfall["drives_needed_if_error_free"]
        if needed:
            sentences += [
                f"At these error rates it would take about {shortfall['more_drives_needed']:,} more drives."
            ]
        elif error_free:
            sentences += [
                "More data alone will not meet it: at these error rates, endless data would still give "
                f"{shortfall['with_endless_data']:.3g}. The model or the system has to improve."
            ]
        else:
            sentences += [
                "No data and no model can meet it: the tree's other events alone give "
                f"{shortfall['with_a_perfect_model']:.3g}."
            ]
        if error_free:
            sentences += [
                f"A model that made no error would need {error_free:,} drives; these are {drives:,}."
            ]
    if document["fault_tree_analysis"]["example"]:
        sentences += [
            "The fault tree is an example, whose unmeasured figures are made up. Give yours with --tree."
        ]
    return sentences


def describe_assessment(document: dict[str, Any]) -> str:
    data, certificate = document["data"], document["hazard_classifier"]["conditional_gaussian"]
    lines = [f"{document['model']['file']} on {data['frames']} frames from {data['drives']} drives"]
    rows = [(rate["title"], rate["observed"], rate) for rate in document["hazards"].values()]
    for title, observed, row in [
        *rows,
        ("Stochastic hazard classifier errs", certificate["sampled_error"], certificate),
    ]:
        lines += [f"  {title:<37}observed {observed:.4f}, at most {upwards(row['bound'])} per frame"]
    lines += [
        "",
        f"Safety objective {'met' if document['verdict']['met'] else 'NOT met'}.",
        *conclusion(document),
    ]
    return _page(lines, document)


def _page(lines: list[str], document: dict[str, Any]) -> str:
    assumptions = ["", "Assumptions:", *(f"- {item}" for item in document["assumptions"])]
    return "\n".join(map(printable, lines + assumptions))
