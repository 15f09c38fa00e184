import json
import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from wayside.errors import InputError
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.drawing import MAX_BOXES, draw
from wayside.safety.trees.files import read_tree
from wayside.safety.trees.model import FaultTree, Formula

EXAMPLES = Path(__file__).parents[2] / "examples/safety"
EVENT = '<basic-event name="a"/>'


def floats(*values):
    return "".join(f'<float value="{value}"/>' for value in values)


def model(formula=EVENT, value='<float value="0.1"/>', more=""):
    return (
        f'<opsa-mef><define-fault-tree name="t"><define-gate name="top">{formula}</define-gate>'
        f'<define-basic-event name="a">{value}</define-basic-event>{more}</define-fault-tree></opsa-mef>'
    )


@pytest.fixture
def read(tmp_path):
    def read(*texts, suffix=".xml", hours=None, encoding="utf-8"):
        paths = [tmp_path / f"{number}{suffix}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding=encoding)
        return read_tree(paths, hours)

    return read


def test_both_forms_of_the_example_are_one_tree():
    short, xml = read_tree([EXAMPLES / "brakes.toml"]), read_tree([EXAMPLES / "brakes.xml"], 2)
    assert (
        analyse(short, "no_braking")["likeliest_cut_sets"] == analyse(xml, "no_braking")["likeliest_cut_sets"]
    )
    assert analyse(short, "no_braking")["probability"] == pytest.approx(4e-8 + 3e-8 + 1e-9 + 1e-10, rel=1e-4)


@pytest.mark.parametrize(
    ("value", "probability"),
    [
        (f"<exponential>{floats(1e-3)}<system-mission-time/></exponential>", 1 - math.exp(-0.1)),
        (f"<Weibull>{floats(200, 2, 20, 120)}</Weibull>", 1 - math.exp(-0.25)),
        (f"<GLM>{floats(0.2, 0.01, 0.03, 50)}</GLM>", 0.25 - 0.05 * math.exp(-2)),
        (f"<periodic-test>{floats(1e-3, 30, 10, 95)}</periodic-test>", 1 - math.exp(-0.025)),
        (f"<sub>{floats(1, 0.2, 0.3)}</sub>", 0.5),
        (f'<div><int value="1"/><mul>{floats(2, 4)}</mul></div>', 0.125),
        (f"<lognormal-deviate>{floats(0.01, 3, 0.95)}</lognormal-deviate>", 0.01),
        (f"<beta-deviate>{floats(1, 3)}</beta-deviate>", 0.25),
    ],
)
def test_expressions(read, value, probability):
    assert read(model(value=value), hours=100).probabilities["a"] == pytest.approx(probability)


def test_a_private_name_hides_a_public_one_only_inside_its_component(read):
    component = (
        f'<define-component name="c" role="private"><define-gate name="g">{EVENT}</define-gate>'
        f'<define-basic-event name="a">{floats(0.5)}</define-basic-event></define-component>'
    )
    tree = read(model(f'<and>{EVENT}<gate name="c.g"/></and>', more=component))
    assert analyse(tree, "top")["probability"] == pytest.approx(0.05)


def test_several_files_are_one_model_whether_named_or_included(read, tmp_path):
    parameter = f'<define-parameter name="p">{floats(0.3)}</define-parameter>'
    data = f"<opsa-mef><model-data>{parameter}</model-data></opsa-mef>"
    main = model(value='<parameter name="p"/>')
    assert read(main, data).probabilities == {"a": 0.3}
    include = '<include xmlns="http://www.w3.org/2001/XInclude" href="{}" xpointer="xpointer(/opsa-mef/*)"/>'
    assert read(main.replace("</opsa-mef>", include.format("1.xml") + "</opsa-mef>")).probabilities == {
        "a": 0.3
    }
    with pytest.raises(InputError, match="outside its folder"):
        read(main.replace("</opsa-mef>", include.format("../1.xml") + "</opsa-mef>"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_xml_as_windows_saves_it(read, encoding):
    assert read(model().replace("><", ">\r\n<"), encoding=encoding).probabilities == {"a": 0.1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            model(more='<define-CCF-group name="c" model="beta-factor"/>'),
            "<define-CCF-group> is not supported",
        ),
        (model(f'<cardinality min="1" max="1">{EVENT}</cardinality>'), "<cardinality> is not supported"),
        (model(f'<atleast min="1" max="1">{EVENT}</atleast>'), "attribute 'max'"),
        (model(f'<atleast min="2">{EVENT}</atleast>'), "at least 2 of 1"),
        (model(f'<atleast min="2">{EVENT * 2}</atleast>'), "input twice"),
        (model(f"<not>{EVENT * 2}</not>"), "takes 1 input"),
        (model(EVENT * 2), "exactly one formula"),
        (model(f"<or>{EVENT} b</or>"), "stray text 'b'"),
        (model('<gate name="missing"/>'), "'missing', which is not defined"),
        (model('<gate name="a"/>'), "but that is a basic-event"),
        (model('<gate name="g"/>', more='<define-gate name="g"><gate name="top"/></define-gate>'), "cycle"),
        (model(more='<define-parameter name="p"><parameter name="p"/></define-parameter>'), "cycle: p -> p"),
        (model(more=f'<define-parameter name="p" unit="fit">{floats(1)}</define-parameter>'), "unit 'fit'"),
        (model(more='<define-house-event name="a"/>'), "defined twice"),
        (model(value=""), "exactly one formula or value"),
        (model(value="<histogram/>"), "<histogram>"),
        (model(value=floats(1.5)), "not from 0 to 1"),
        (model(value=floats("0,1")), "value='0,1'"),
        (model(value=floats("nan")), "value='nan'"),
        (model(value=f"<div>{floats(1, 0)}</div>"), "<div> has no value"),
        (model("<not>" * 60 + EVENT + "</not>" * 60), "limit of 50"),
        ('<!DOCTYPE opsa-mef [<!ENTITY p "0.1">]>' + model(value=floats("&p;")), "entity expansion"),
        (model()[:-5], "not well-formed"),
        ("<opsa-mef/>", "no gate"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_xml_that_is_not_understood_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("gate", "event", "message"),
    [
        ('{ or = ["a", "b"] }', "0.1", "'b', which is not defined"),
        ('{ or = ["a", "top"] }', "0.1", "cycle"),
        ('{ priority = ["a"] }', "0.1", "priority"),
        ('{ or = [["a"]] }', "0.1", "its own gate"),
        ('{ or = ["a"] }', '"0,1"', "without quotes"),
        ('{ or = ["a"] }', "{ rate = 1e-3 }", "needs mission_hours"),
        ('{ or = ["a"] }', "{ rate = 1e-3, repair = 1 }", "repair"),
        ('{ or = ["a"] }', "0.1\n[ccf]", "'ccf' is not supported"),
        ('{ or = ["a"] }', "[" * 5000, "nests too deeply|not valid TOML"),
    ],
    ids=range(9),
)
def test_toml_that_is_not_understood_is_refused_by_name(read, gate, event, message):
    with pytest.raises(InputError, match=message):
        read(f"[gates]\ntop = {gate}\n[events]\na = {event}", suffix=".toml")


def test_a_drawing_keeps_labels_as_text_and_stays_small():
    label = "</text><script>&\x01"
    gates = {f"g{n}": Formula("or", (f"g{n + 1}", f"g{n + 2}", *"abcdefghijklmnopqrst")) for n in range(99)}
    events = dict.fromkeys([*"abcdefghijklmnopqrst", "g99", "g100"], 0.1)
    svg = ElementTree.fromstring(draw(FaultTree(gates, events, labels={"g0": label}), ["g0"]))
    assert {element.tag.split("}")[1] for element in svg.iter()} == {
        "svg",
        "title",
        "rect",
        "g",
        "path",
        "text",
    }
    assert "</text><script>&" in "".join(svg.itertext())
    assert MAX_BOXES / 2 < len(svg.findall("{*}g")) <= MAX_BOXES


def test_the_command_prints_json_and_draws_without_torch(tmp_path):
    command = ["safety", "tree", EXAMPLES / "brakes.toml", "--draw", tmp_path / "tree.svg", "--json"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wayside_services", *command],
        capture_output=True,
        text=True,
    )
    [top] = json.loads(done.stdout)["tops"]
    assert (top["name"], top["cut_sets"]) == ("no_braking", 6)
    assert "2/3" in (tmp_path / "tree.svg").read_text()
    assert " oxidd" in done.stderr
    assert " torch" not in done.stderr


def test_a_mistake_is_one_line_and_exit_2(wayside):
    done = wayside("safety", "tree", EXAMPLES / "brakes.toml", "--top", "pump", "--json")
    assert (done.returncode, done.stdout, done.stderr) == (
        2,
        "",
        "Error: the top event 'pump' is not a gate\n",
    )
