"""The file format and the scorer."""

import json

import numpy as np
import pytest

from wayside.lanes.curves import instance_map
from wayside.lanes.score import score_frame
from wayside.lanes.tusimple import ROWS, SIZE, Record, read_records, write_records


def upright(*places, milliseconds=0.0):
    return Record("a.jpg", np.outer(places, np.ones(len(ROWS))), ROWS, milliseconds)


@pytest.mark.parametrize(
    ("predicted", "truth", "expected"),
    [
        (upright(100, 400, 700), upright(700, 100, 400), (1, 0, 0)),
        (upright(), upright(100, 400, 700, 1000), (0, 0, 1)),
        (upright(100, 400, 700, 900, 1100), upright(100, 400), (0, 0, 1)),
        (upright(100, 400, 700, 900), upright(100, 400), (1, 0.5, 0)),
        (upright(100, 300, 500, 700), upright(100, 300, 500, 700, 900), (1, 0, 0)),
        (upright(100, 300, 500), upright(100, 300, 500, 700, 900), (0.75, 0, 0.25)),
        (upright(119), upright(100), (1, 0, 0)),
        (upright(120), upright(100), (0, 1, 1)),
        (upright(110), upright(100, 120), (1, -1, 0)),
        (upright(100, milliseconds=200), upright(100), (1, 0, 0)),
        (upright(100, milliseconds=201), upright(100), (0, 0, 1)),
        (upright(100), upright(), (0, 1, 0)),
    ],
)
def test_the_official_rules(predicted, truth, expected):
    assert score_frame(predicted, truth) == pytest.approx(expected)


def test_the_tolerance_grows_with_the_slope_and_absent_rows_count():
    def diagonal(shift):
        return Record("a.jpg", np.where(ROWS >= 440, ROWS + shift, -2)[None], ROWS)

    assert score_frame(diagonal(28), diagonal(0)).accuracy == 1
    assert score_frame(diagonal(29), diagonal(0)) == (0.5, 1, 1)


def test_the_benchmarks_own_example(command, real_data):
    example = real_data / "tusimple/example"
    done = command("lanes", "score", example / "pred.json", example / "label_data.json", "--json")
    assert json.loads(done.out) == pytest.approx({"accuracy": 0.932292, "fp": 0.25, "fn": 0.25}, abs=1e-6)


FIRST = {"raw_file": "clips/a.jpg", "h_samples": [10, 20, 30], "lanes": [[-2, 5, 6], [-2, -2, -2]]}
SECOND = {"raw_file": "clips/b.jpg", "h_samples": [10, 20], "lanes": []}


def lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


@pytest.mark.parametrize(
    "text",
    [
        lines(FIRST, SECOND),
        "\ufeff\r\n" + lines(FIRST, SECOND).replace("\n", " \r\n\r\n"),
        json.dumps([FIRST, SECOND], indent=2),
        json.dumps(FIRST, indent=2) + json.dumps(SECOND, indent=2),
        lines(FIRST | {"raw_file": "clips\\a.jpg", "run_time": []}, SECOND | {"run_time": None}),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.json").write_bytes(text.encode())
    first, second = read_records(tmp_path / "a.json")
    assert (first.raw_file, first.lanes.tolist(), first.milliseconds) == ("clips/a.jpg", FIRST["lanes"], 0)
    assert [curve.tolist() for curve in first.curves()] == [[[5, 20], [6, 30]]]
    assert second.lanes.shape == (0, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no frames"),
        (lines(FIRST), "1 of 2 frames have no prediction"),
        (lines(FIRST, SECOND, FIRST), "line 3: clips/a.jpg is listed twice"),
        (lines(FIRST, SECOND | {"raw_file": "c.jpg"}), "does not list c.jpg"),
        (lines(FIRST, {"raw_file": "clips/b.jpg"}), "line 2: 'lanes' is missing"),
        (lines(FIRST, SECOND | {"lanes": [[1, 2, 3]]}), "3 values each, but its truth has 2 rows"),
        (lines(FIRST, SECOND | {"lanes": [[1, 2], [1]]}), "one x for each"),
        (lines(FIRST, SECOND | {"lanes": [[1, None]]}), "only numbers"),
        (lines(FIRST, SECOND | {"lanes": [[1, float("nan")]]}), "not finite"),
        (lines(FIRST, SECOND | {"lanes": [[1, 2]] * 65}), "more than the 64 lanes"),
        (lines(FIRST, SECOND | {"run_time": "fast"}), "run_time must hold only numbers"),
        (lines(FIRST, SECOND)[:-5], "not valid JSON"),
    ],
)
def test_bad_predictions_get_one_message(command, tmp_path, text, cause):
    (tmp_path / "truth.json").write_text(lines(FIRST, SECOND))
    (tmp_path / "found.json").write_text(text)
    done = command("lanes", "score", tmp_path / "found.json", tmp_path / "truth.json")
    assert done.code == 2 and cause in done.err and not done.out


def test_curves_go_to_a_file_a_label_map_and_back(tmp_path):
    leaving, outside = np.array([[600.0, 300], [-200, 700]]), np.array([[1300.0, 300], [1400, 700]])
    write_records(tmp_path / "a.json", [Record.of("a.jpg", [leaving, outside], ROWS, SIZE.width, 12.5)])
    (record,) = read_records(tmp_path / "a.json")
    (curve,) = record.curves()
    assert curve[[0, -1]].tolist() == [[600, 300], [0, 600]] and record.milliseconds == 12.5
    labels = instance_map([outside - (300, 0), curve], SIZE, 5)
    assert (labels[300, 1000], labels[400, 400], labels[400, 420]) == (1, 2, 0)
