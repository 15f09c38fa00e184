"""Fault trees in the short TOML form."""

from pathlib import Path

from tests.fuzz.oracles import check_tree

SEEDS = [
    (Path(__file__).parents[3] / "examples/safety/brakes.toml").read_bytes(),
    b"""format = 1
top = "top"
mission_hours = 10
gates = {top = {at_least = 2, of = ["a", "b", "g"], label = "x"}, g = {xor = ["c", "n"]}, n = {not = "d"}}
events = {a = 0.5, b = {rate = 1e-3}, c = {house = true}, d = {probability = 0.1, label = "y"}}
""",
]


def check(content, folder):
    (path := folder / "tree.toml").write_bytes(content)
    check_tree(path)
