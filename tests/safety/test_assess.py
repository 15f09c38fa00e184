import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from wayside.errors import InputError
from wayside.perception.config import ModelConfig, Size
from wayside.perception.data.fingerprints import describe_training_data, fingerprint
from wayside.perception.model.network import build_model
from wayside.perception.model.store import save_model
from wayside.perception.predictor import Prediction
from wayside.perception.scenes import generated_frames
from wayside.perception.scoring.boxes import Detections
from wayside.safety import text
from wayside.safety.assess import assessment, hazards
from wayside.safety.assess.held_out import generated_scenes, stored_frames
from wayside.safety.assess.observation import observe
from wayside.safety.assess.plan import Plan
from wayside.safety.assess.system import System, planned_tree
from wayside.safety.progress import quiet, quiet_stages
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.model import FaultTree, Formula

pytestmark = pytest.mark.usefixtures("seeded_torch")


@pytest.fixture(scope="module")
def model():
    """Untrained, so it detects nothing and finds no road."""
    return build_model(ModelConfig("nano", Size(96, 64))).eval()


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "<b>model.safetensors"
    save_model(model, path)
    return path


@pytest.fixture(scope="module")
def scenes():
    return [frame.load() for frame in generated_frames("train", 4)]


def write_frames(root, split, named_scenes):
    for name, scene in named_scenes.items():
        for folder, pixels in (
            ("images", scene.image),
            ("da_seg_annotations", scene.drivable * np.uint8(255)),
        ):
            (root / folder / split / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / folder / split / f"{name}.png", compress_level=0)
        box = {"category": "car", "box2d": {"x1": 280, "y1": 150, "x2": 360, "y2": 220}}
        labels = root / "det_annotations" / split / f"{name}.json"
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_text(json.dumps({"name": name, "frames": [{"objects": [box]}]}))


def held_out(root, config=None, split=None, pattern=None):
    return stored_frames(root, split, pattern, config or {}, quiet_stages)


def test_only_a_wide_box_in_the_middle_is_a_near_vehicle():
    boxes = np.float32([[280, 0, 360, 50], [310, 0, 330, 50], [0, 0, 280, 50], [0, 0, 300, 50]])
    assert (hazards.nearness(boxes, 640) >= 0).tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("left", "score", "category", "missed"),
    [(285, 0.9, 0, 0), (330, 0.9, 0, 1), (285, 0.2, 0, 1), (285, 0.9, 1, 1)],
)
def test_a_vehicle_is_found_only_by_a_confident_vehicle_box_on_it(left, score, category, missed):
    found = Detections(np.float32([[left, 0, left + 80, 50]]), np.float32([score]), np.array([category]))
    prediction = Prediction(Size(640, 360), ("car", "person"), found, None, None)
    assert hazards.any_missed(np.float32([[280, 0, 360, 50]]), prediction) == missed
    assert not hazards.any_missed(np.zeros((0, 4), np.float32), prediction)


def test_the_lane_is_lost_when_the_road_ahead_is_missed_or_imagined():
    nothing, road, middle_only = np.zeros((3, 100, 100), bool)
    road[60:], middle_only[65:, 40:60] = True, True
    assert hazards.lane_lost(road, nothing) and hazards.lane_lost(nothing, road)
    assert not hazards.lane_lost(road, middle_only) and not hazards.lane_lost(nothing, nothing)


def test_frames_of_a_ride_or_a_folder_and_copies_of_a_picture_are_one_drive(tmp_path, scenes, model):
    names = ["0000aaaa-00000001", "0000aaaa-00000002", "monday/1", "monday/2", "copy/3"]
    write_frames(tmp_path, "val", dict(zip(names, [*scenes, scenes[3]], strict=True)))
    frames = held_out(tmp_path)
    assert set(frames.drives) == {"0000aaaa", "monday", "copy"}
    assert len(observe(model, frames, quiet).examples) == 2


def test_frames_are_not_taken_as_independent_unless_the_user_says_so(tmp_path, scenes):
    write_frames(tmp_path, "val", {"a_1": scenes[0], "a_2": scenes[1]})
    with pytest.raises(InputError, match="cannot tell which drive"):
        held_out(tmp_path)
    assert held_out(tmp_path, pattern=r"^(.+)_\d+$").drives == ["a", "a"]
    assert held_out(tmp_path, pattern=".+").drives == ["a_1", "a_2"]


def test_a_frame_in_the_models_record_is_refused_under_any_name(tmp_path, scenes, model):
    write_frames(tmp_path, "val", {"new/1": scenes[0], "renamed/2": scenes[1]})
    config = {"trained_on": describe_training_data("other", "train", [fingerprint(scenes[1].image)])}
    with pytest.raises(InputError, match="renamed/2 trained this model"):
        observe(model, held_out(tmp_path, config), quiet)


def test_a_fleets_model_is_taken_to_have_seen_the_train_split(tmp_path, scenes, model):
    write_frames(tmp_path, "train", {"monday/1": scenes[0]})
    write_frames(tmp_path, "val", {"friday/2": scenes[0]})
    with pytest.raises(InputError, match="may have trained this model"):
        held_out(tmp_path, split="train")
    with pytest.raises(InputError, match="friday/2 trained this model"):
        observe(model, held_out(tmp_path), quiet)
    write_frames(tmp_path, "val", {"monday/3": scenes[1]})
    with pytest.raises(InputError, match="'monday' is not held out"):
        held_out(tmp_path)


@pytest.mark.parametrize(("rsus", "threshold"), [(5, 3), (7, 2), (4, 4)])
def test_the_rsu_gate_opens_when_fewer_than_the_threshold_are_up(rsus, threshold):
    result = analyse(planned_tree(Plan(rsus=rsus, threshold=threshold)), "too_few_rsus")
    assert result["probability"] == pytest.approx(stats.binom.cdf(threshold - 1, rsus, 0.99), rel=1e-9, abs=0)


def test_measured_events_get_no_credit_for_independence():
    def worst(operator):
        gates = {"pair": Formula(operator, ("a", "b")), "top": Formula("and", ("pair", "other"))}
        return System(FaultTree(gates, {"a": 1, "b": 1, "other": 1e-9}), "ab").worst_case(
            {"a": 0.2, "b": 0.3}
        )

    assert (worst("and"), worst("or")) == pytest.approx((0.2e-9, 0.5e-9), rel=1e-6, abs=0)
    with pytest.raises(InputError, match="NOT or XOR"):
        worst("xor")


def test_the_verdict_says_what_would_change_it(model_file, monkeypatch):
    monkeypatch.setattr(assessment, "_STEPS", 5)
    frames = generated_scenes(12, 0, {})

    def judge(target):
        document = assessment.assess(model_file, frames, replace(Plan(demands=1), target=target)).document
        return document["verdict"], " ".join(text.conclusion(document))

    verdict, words = judge(1e-6)
    assert not verdict["met"] and "No data and no model" in words
    endless, bound = verdict["shortfall"]["with_endless_data"], verdict["bound"]
    assert "More data alone will not" in judge(0.9 * endless)[1]
    near, far = (judge(endless + share * (bound - endless))[0]["shortfall"] for share in (0.5, 0.1))
    assert 12 < near["drives_needed"] < far["drives_needed"]
    assert judge(1.01 * bound)[0]["met"]


def test_the_command_writes_a_report_in_which_users_text_stays_text(wayside, model_file, tmp_path):
    (tmp_path / "tree.toml").write_text(
        '[gates]\ntop = { or = ["ego_lane_lost", "x"], label = "<script>alert(1)</script>" }\n'
        '[events]\nego_lane_lost = 0\nx = { probability = 0.1, label = "<img src=x>" }'
    )
    options = ("--scenes", 12, "--tree", tmp_path / "tree.toml", "--out", tmp_path, "--json")
    done = wayside("safety", "assess", model_file, *options, env={"OMP_NUM_THREADS": "1"})
    report = json.loads(done.stdout)
    assert report == json.loads((tmp_path / "report.json").read_text())
    assert report["hazards"]["ego_lane_lost"]["observed"] == pytest.approx(1)
    assert (report["verdict"]["met"], report["verdict"]["bound"]) == (False, 1)
    deltas = [1 - rate["confidence"] for rate in report["hazards"].values()]
    deltas.append(1 - report["hazard_classifier"]["conditional_gaussian"]["confidence"])
    assert report["verdict"]["confidence"] == pytest.approx(1 - sum(deltas))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<svg" in page and "say nothing of real roads" in page
    assert not any(markup in page for markup in ("<script", "<img", "<b>model", "href=", "url("))
