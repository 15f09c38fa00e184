import json
import shutil

import numpy as np
import pytest

from wayside.perception.config import Size
from wayside.perception.data.dataset import read_split
from wayside.perception.data.images import read_image, resize, size_of, write_image
from wayside.perception.scoring.evaluate import METRICS
from wayside.perception.video import Video, video_writer


def test_eval_gives_the_scores_at_the_top_level_with_their_breakdown(command, model_file, scenes):
    scores = json.loads(command("eval", model_file, "--data", scenes, "--coco", "--json").out)
    assert all(0 <= scores[metric] <= 100 for metric in METRICS)
    assert {name: row["frames"] for name, row in scores["by_timeofday"].items()} == {"daytime": 2, "night": 1}
    assert scores["coco"]["ap"] <= scores["coco"]["ap50"]
    assert "weather: rainy" in command("eval", model_file, "--data", scenes).out


def test_predict_without_input_draws_generated_scenes(command, model_file, tmp_path):
    assert command("predict", model_file, "--out", tmp_path).code == 0
    assert size_of(read_image(tmp_path / "predictions.png")) == (1920, 720)


def test_predict_goes_on_past_a_broken_image_and_then_fails(command, model_file, scenes, tmp_path):
    image = read_split(scenes, "val")[0].load().image
    write_image(tmp_path / "in/été 1.JPG", image)
    write_image(tmp_path / "in/deeper/tall.png", resize(image, Size(101, 333)))
    (tmp_path / "in/broken.jpg").write_text("not a picture")
    done = command("predict", model_file, tmp_path / "in", "--out", tmp_path / "out", "--json")
    assert (done.code, json.loads(done.out)["frames"]) == (2, 2)
    assert "broken.jpg" in done.err
    frames = json.loads((tmp_path / "out/predictions.json").read_text())["frames"]
    assert [(each["frame"], each["width"]) for each in frames] == [
        ("deeper/tall.png", 101),
        ("été 1.JPG", 320),
    ]
    assert size_of(read_image(tmp_path / "out/deeper/tall.overlay.jpg")) == (101, 333)


def test_predict_into_the_input_folder_spares_the_images(command, model_file, scenes, tmp_path):
    folder = shutil.copytree(scenes / "images/val", tmp_path / "val")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for _ in range(2):
        assert (
            json.loads(command("predict", model_file, folder, "--out", folder, "--json").out)["frames"] == 3
        )
    assert before == {path: path.read_bytes() for path in before}


def test_predict_writes_a_video_of_the_same_size_and_length(command, model_file, scenes, tmp_path):
    with video_writer(tmp_path / "in/drive é.mp4", Size(320, 180), 10) as write:
        for frame in read_split(scenes, "val"):
            write(frame.load().image)
    assert command("predict", model_file, tmp_path / "in/drive é.mp4", "--out", tmp_path / "out").code == 0
    video = Video(tmp_path / "out/drive é.overlay.mp4")
    assert (video.size, video.rate, len(list(video))) == ((320, 180), 10, 3)


def test_check_counts_labels_lists_every_fault_and_draws_a_sheet(command, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / "data")
    assert command("data", "check", root).code == 0
    broken = [
        sorted((root / folder / "train").iterdir())[index]
        for index, folder in enumerate(["images", "det_annotations"])
    ]
    for path in broken:
        path.write_text("{")
    done = command("data", "check", root, "--sheet", tmp_path / "sheet.jpg", "--json")
    counts = json.loads(done.out)
    assert (done.code, counts["val"]["frames"], counts["val"]["sizes"]) == (2, 3, {"320x180": 3})
    assert [sum(str(path) in fault for fault in counts["train"]["faults"]) for path in broken] == [1, 1]
    assert len(counts["train"]["faults"]) == 2
    assert (tmp_path / "sheet.jpg").exists()


def test_split_gives_each_train_frame_to_one_vehicle_unchanged(command, scenes, tmp_path):
    assert (
        command("data", "split", scenes, "--out", tmp_path, "--vehicles", 3, "--split", "weather").code == 0
    )
    shares = [read_split(tmp_path / f"vehicle-{number}", "train") for number in (1, 2, 3)]
    assert [len({str(frame.attributes) for frame in share}) for share in shares] == [1, 1, 1]
    originals = {frame.name: frame.load() for frame in read_split(scenes, "train")}
    for frame in (frame for share in shares for frame in share):
        copy, original = frame.load(), originals.pop(frame.name)
        assert all(
            np.array_equal(getattr(copy, key), getattr(original, key))
            for key in ("image", "drivable", "lanes")
        )
        np.testing.assert_allclose(copy.boxes.corners, original.boxes.corners, atol=1e-3)
    assert not originals


def test_convert_shrinks_and_makes_a_val_split(command, scenes, tmp_path):
    for folder in ("images", "det_annotations"):
        shutil.copytree(scenes / folder / "train", tmp_path / "flat" / folder)
    command(
        "data",
        "convert",
        tmp_path / "flat",
        "--out",
        tmp_path / "out",
        "--val-share",
        0.25,
        "--longest-side",
        160,
    )
    assert [len(read_split(tmp_path / "out", split)) for split in ("train", "val")] == [6, 2]
    small, big = (read_split(root, "train")[0].load() for root in (tmp_path / "out", scenes))
    assert (size_of(small.image), small.lanes) == ((160, 90), None)
    np.testing.assert_allclose(2 * small.boxes.corners, big.boxes.corners, atol=1e-2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval {tmp}/none.onnx", "no model file"),
        ("eval {tmp}/junk.onnx", "not a whole ONNX model"),
        ("eval {model} --data {tmp}/none", "no data folder"),
        ("eval {model} --data {tmp}", "no train or val images"),
        ("predict {model} {tmp}/none.jpg --out {tmp}/out", "no image, folder or video"),
        ("predict {model} {tmp}/junk.mp4 --out {tmp}/out", "not a readable video"),
        ("export {model} --out {tmp}/a.onnx --int8", "needs --data"),
        ("export {model} --out {model}", "must name a new"),
        ("train --data {data} --out {tmp}/out --classes tram", "no box belongs"),
        ("train --data {data} --out {tmp}/out --model nano --imagenet", "only the base model"),
        ("data convert {data} --out {tmp}", "not empty"),
        ("data split {data} --out {tmp}/out --vehicles 9", "cannot be divided"),
    ],
)
def test_a_mistake_gets_one_message(command, model_file, scenes, tmp_path, line, cause):
    for name in ("junk.onnx", "junk.mp4"):
        (tmp_path / name).write_text("junk")
    done = command(*(word.format(tmp=tmp_path, model=model_file, data=scenes) for word in line.split()))
    assert (done.code, done.out, done.err.count("Error:")) == (2, "", 1)
    assert cause in done.err
