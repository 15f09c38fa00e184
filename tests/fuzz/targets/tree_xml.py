"""Fault trees in Open-PSA's XML."""

from pathlib import Path

from tests.fuzz.oracles import check_tree
from wayside.safety.trees.expressions import FUNCTIONS

_MODEL = """<opsa-mef xmlns:xi="http://www.w3.org/2001/XInclude">
<xi:include href="tree.xml" xpointer="xpointer(/opsa-mef/*)"/>
<define-fault-tree name="t"><define-gate name="top" role="private">
<atleast min="2"><event name="a"/><not><house-event name="h"/></not><constant value="false"/></atleast>
</define-gate><define-house-event name="h"/>
<define-parameter name="p" unit="hours"><system-mission-time/></define-parameter>
<define-basic-event name="a"><div>{}<parameter name="p"/></div></define-basic-event>
</define-fault-tree></opsa-mef>"""
_NUMBER = '<float value="0.5"/>'

SEEDS = [(Path(__file__).parents[3] / "examples/safety/brakes.xml").read_bytes()] + [
    _MODEL.format(f"<{tag}>{_NUMBER * (2 if count is None else count)}</{tag}>").encode()
    for tag, count in FUNCTIONS
]
REAL_SEEDS = ["fault-trees/examples/*/*.xml"]


def check(content, folder):
    (path := folder / "tree.xml").write_bytes(content)
    check_tree(path)
