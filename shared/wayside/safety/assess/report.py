"""An assessment on disk: report.json, the certified classifier, and one self-contained report.html."""

import json
from pathlib import Path

import jinja2

from wayside.files import write_atomically
from wayside.safety import text
from wayside.safety.assess.assessment import Assessment
from wayside.safety.pacbayes.storage import save_classifier
from wayside.safety.trees.drawing import draw


def write_report(assessment: Assessment, out: Path) -> None:
    page, classifier = render(assessment), assessment.classifier
    save_classifier(out / "hazard-classifier.safetensors", classifier.network, classifier.input_shape)
    write_atomically(out / "report.json", json.dumps(assessment.document, indent=2, allow_nan=False).encode())
    # A file name that is not valid UTF-8 must not cost the report.
    write_atomically(out / "report.html", page.encode(errors="replace"))


def render(assessment: Assessment) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"up": text.upwards, "percent": text.percent, "short": "{:.3g}".format}
    document, tree = assessment.document, assessment.tree
    return environment.get_template("report.html.jinja").render(
        **document,
        conclusion=text.conclusion(document),
        bound_names=text.BOUND_NAMES,
        labels=tree.labels,
        drawing=draw(tree, tree.tops),
    )
