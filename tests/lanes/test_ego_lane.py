"""The ego lane, the warning and the tracker, on roads whose geometry is known."""

import json
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pytest

from wayside.lanes.ego import Lanes, ego_lane
from wayside.lanes.tracking import LaneTracker
from wayside.perception.scenes.road import SIZE, Road
from wayside.perception.video import Video, video_writer

LANE_METRES, RATE = 3.6, 25
SHIPPED = Path(__file__).parents[2] / "models" / "base.safetensors"


def seen_from(offset, lines=(-1.5, -0.5, 0.5, 1.5), heading=0.0, height=1.4, curvature=0.0):
    road = Road((np.array(lines) - offset) * LANE_METRES, heading, curvature, 160, height)
    return [road.line(side, 3, 40)[::-1] for side in road.edges]


@pytest.mark.parametrize("offset", [-0.4, -0.1, 0, 0.3])
@pytest.mark.parametrize("camera", [{}, {"heading": 0.1}, {"height": 2.4}, {"curvature": 0.004}])
def test_the_offset_needs_no_calibration(offset, camera):
    lanes = Lanes.of(seen_from(offset, **camera), SIZE)
    assert (lanes.ego.left, lanes.ego.right) == (1, 2)
    assert lanes.ego.offset == pytest.approx(offset, abs=0.015)
    assert lanes.departure == {-0.4: "left", 0.3: "right"}.get(offset)


def test_a_missed_line_gives_no_ego_lane_rather_than_a_false_warning():
    assert ego_lane(seen_from(0.1, lines=(-1.5, 0.5, 1.5)), SIZE) is None


def test_a_lane_change_warns_to_one_side_and_then_the_other():
    tracker, random = LaneTracker(RATE), np.random.default_rng(0)
    offsets = np.linspace(0, 1, 5 * RATE) + random.normal(0, 0.015, 5 * RATE)
    warnings = [tracker.update(seen_from(offset), SIZE).departure for offset in offsets]
    assert [side for side, _ in groupby(warnings)] == [None, "right", "left", None]
    assert offsets[warnings.index("right")] < 0.35


def test_the_tracker_rides_out_jitter_dropouts_and_flashes():
    tracker, random, offsets = LaneTracker(RATE), np.random.default_rng(0), []
    for frame in range(60):
        lines = {20: (-0.5,), 21: (), 22: (0.5,), 30: (-0.5, 0.1, 0.5)}.get(frame, (-0.5, 0.5))
        lanes = tracker.update(seen_from(random.normal(0, 0.02), lines), SIZE)
        assert len(lanes.curves) == 2 and lanes.departure is None
        offsets.append(lanes.ego.offset)
    assert np.std(np.diff(offsets)) < 0.015
    assert [len(tracker.update([], SIZE).curves) for _ in range(RATE // 2)][-1] == 0


def test_the_shipped_model_keeps_its_lane_on_a_real_drive(command, real_data, tmp_path):
    video = Video(real_data / "dashcam.mp4")
    with video_writer(tmp_path / "drive.mp4", video.size, video.rate) as write:
        for image in islice(video, 12):
            write(image)
    assert command("predict", SHIPPED, tmp_path / "drive.mp4", "--out", tmp_path).code == 0
    frames = json.loads((tmp_path / "predictions.json").read_text())["frames"]
    assert len(frames) == 12
    for frame in frames:
        ego, curves = frame["ego_lane"], frame["lane_curves"]
        assert frame["departure"] is None and abs(ego["offset"]) < 0.1 and frame["lane_count"] == len(curves)
        # Where the paint crosses row 500, model-labelled.
        places = [np.interp(500, *np.transpose(curves[ego[side]])[::-1]) for side in ("left", "right")]
        assert places == pytest.approx([210, 790], abs=25)
