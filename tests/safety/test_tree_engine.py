import csv
import math
import random
from itertools import product

import pytest

from wayside.errors import InputError
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.files import read_tree
from wayside.safety.trees.model import ARITY, FaultTree, Formula

TRUTH = {
    "and": all,
    "same": all,
    "or": any,
    "nand": lambda values: not all(values),
    "nor": lambda values: not any(values),
    "not": lambda values: not values[0],
    "xor": lambda values: sum(values) % 2 == 1,
    "iff": lambda values: values[0] == values[1],
    "imply": lambda values: values[0] <= values[1],
}


def random_tree(seed):
    generator = random.Random(seed)
    probabilities = {
        f"e{n}": generator.choice([0, 0.1, 0.1, 1, *(generator.random() for _ in "abcd")]) for n in range(7)
    }
    operators = ["and", "or", "or", "atleast", *(ARITY if seed % 2 else [])]
    gates, fresh = {}, [*probabilities]
    for number in range(generator.randint(1, 7)):
        operator = generator.choice(operators)
        count = min(ARITY[operator][1], generator.randint(2, 4))
        # Drawing on nodes not yet used makes independent modules; drawing on any node makes shared ones.
        pool = (
            fresh
            if len(fresh) >= count and generator.random() < 0.6
            else [*probabilities, *gates, "on", "off"]
        )
        inputs = generator.sample(pool, count)
        gates[f"g{number}"] = Formula(
            operator, tuple(inputs), generator.randint(1, count) * (operator == "atleast")
        )
        fresh = [name for name in fresh if name not in inputs] + [f"g{number}"]
    return FaultTree(gates, probabilities, {"on": True, "off": False}, tops=[f"g{number}"])


def failing_sets(tree):
    for states in product((False, True), repeat=len(tree.probabilities)):
        values = dict(zip(tree.probabilities, states, strict=True)) | tree.houses
        for name, gate in tree.gates.items():
            inputs = [values[argument] for argument in gate.arguments]
            values[name] = sum(inputs) >= gate.minimum if gate.minimum else TRUTH[gate.operator](inputs)
        if values[tree.tops[0]]:
            yield frozenset(name for name in tree.probabilities if values[name])


def chance(sets, probabilities):
    return sum(math.prod(p if name in each else 1 - p for name, p in probabilities.items()) for each in sets)


def test_random_trees_agree_with_their_truth_tables():
    for seed in range(400):
        tree = random_tree(seed)
        result, failing = analyse(tree, tree.tops[0], listed=200), list(failing_sets(tree))
        assert result["probability"] == pytest.approx(chance(failing, tree.probabilities), abs=1e-14), seed

        minimal = {each for each in failing if not any(other < each for other in failing)}
        listed = result["likeliest_cut_sets"]
        assert result["cut_sets"] == len(listed) == len(minimal), seed
        assert {frozenset(each["events"]) for each in listed} == minimal, seed
        likelihoods = [each["probability"] for each in listed]
        assert likelihoods == pytest.approx(sorted(likelihoods, reverse=True)), seed
        if result["coherent"]:
            assert all(each | {name} in failing for each in failing for name in tree.probabilities), seed

        rows = {row["event"]: row for row in result["importance"]}
        for name in tree.probabilities:
            given, without = (chance(failing, tree.probabilities | {name: state}) for state in (1, 0))
            assert rows.get(name, {"birnbaum": 0})["birnbaum"] == pytest.approx(given - without, abs=1e-12), (
                seed
            )
            if name in rows and min(result["probability"], without) > 1e-6:
                assert rows[name]["risk_achievement_worth"] == pytest.approx(
                    given / result["probability"], abs=1e-8
                )
                assert rows[name]["risk_reduction_worth"] == pytest.approx(result["probability"] / without)
                assert rows[name]["fussell_vesely"] == pytest.approx(
                    1 - without / result["probability"], abs=1e-8
                )


def test_a_tiny_probability_keeps_its_digits():
    gates = {"pair": Formula("or", ("a", "b")), "top": Formula("and", ("pair", "c"))}
    result = analyse(FaultTree(gates, dict.fromkeys("abc", 1e-20)), "top")
    assert result["probability"] == pytest.approx(2e-40, rel=1e-12, abs=0)
    assert result["importance"][1]["birnbaum"] == pytest.approx(1e-20, rel=1e-12, abs=0)


def test_cut_sets_are_counted_past_64_bits_and_listed_though_all_tie():
    gates = {f"g{n}": Formula("or", (f"a{n}", f"b{n}", f"c{n}")) for n in range(50)}
    events = {name: 0.1 for gate in gates.values() for name in gate.names()}
    result = analyse(FaultTree(gates | {"top": Formula("and", tuple(gates))}, events), "top")
    assert (result["cut_sets"], len(result["likeliest_cut_sets"])) == (3**50, 10)


def test_a_long_chain_of_gates_needs_no_recursion():
    gates = {f"g{n}": Formula(("and", "or")[n % 2], (f"e{n}", f"g{n + 1}")) for n in range(2000)}
    gates["g2000"] = Formula("same", ("e0",))
    result = analyse(FaultTree(gates, {f"e{n}": 0.5 for n in range(2000)}), "g0")
    assert result["probability"] == pytest.approx(1 / 3)
    assert result["cut_sets"] == 1000


def test_a_tree_too_large_stops_at_the_stated_limit():
    events = {f"e{n}": 0.1 for n in range(300)}
    with pytest.raises(InputError, match="limit of 1,000 nodes"):
        analyse(FaultTree({"top": Formula("atleast", tuple(events), 150)}, events), "top", max_nodes=1000)


def expected(folder):
    with (folder / "expected.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_aralia_trees_match(real_data):
    folder = real_data / "fault-trees/aralia"
    known = {"das9209": 82_000_000_000, "edf9206": 7_159_688_704}
    rows = [row for row in expected(folder) if row["probability"] != "NA"]
    assert len(rows) == 28
    for row in rows:
        count = known.get(row["tree"]) if row["mcs_count"] == "NA" else int(row["mcs_count"])
        tree = read_tree([folder / f"{row['tree']}.xml"])
        result = analyse(tree, tree.tops[0], probability_only=count is None)
        assert result["probability"] == pytest.approx(float(row["probability"]), rel=1e-5, abs=0), row["tree"]
        assert result["cut_sets"] == count, row["tree"]


def test_cut_sets_too_large_do_not_cost_the_probability(real_data):
    tree = read_tree([real_data / "fault-trees/aralia/cea9601.xml"])
    result = analyse(tree, tree.tops[0], max_nodes=500_000)
    assert (result["probability"], result["cut_sets"]) == (pytest.approx(0.00148409, rel=1e-5), None)
    assert "limit of 500,000" in result["cut_sets_omitted"]


def test_the_example_models_match(real_data):
    folder = real_data / "fault-trees/examples"
    rows = [(row["files"], row["top_gate"], row["probability"], row["products"]) for row in expected(folder)]
    for files, top, probability, count in [*rows, ("TransTest/trans_one.xml", "TransOne", 2.4e-5, 1)]:
        tree = read_tree([folder / files])
        assert top in tree.tops
        result = analyse(tree, top)
        assert result["probability"] == pytest.approx(float(probability), rel=1e-5), files
        assert result["cut_sets"] == int(count), files
