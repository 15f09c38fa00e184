"""One frame, written in each format, must read as the same labels."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data import json_labels
from wayside.perception.data.check import check_split
from wayside.perception.data.dataset import DataFolder, read_split
from wayside.perception.data.shapes import Curve, Runs, draw_shapes
from wayside.perception.scoring.masks import Confusion

WIDTH, HEIGHT = 320, 160
PICTURE = np.repeat(np.add.outer(np.arange(HEIGHT), np.arange(WIDTH)).astype(np.uint16)[..., None] // 2, 3, 2)
PICTURE = PICTURE.astype(np.uint8)
BOX = {"x1": 32, "y1": 16, "x2": 96, "y2": 48}
AREA = [[80, 80], [240, 80], [240, 160], [80, 160]]
EDGES = [[[38, 80], [38, 160]], [[43, 160], [43, 80]]]
DRIVABLE, LANES = np.zeros((2, HEIGHT, WIDTH), bool)
DRIVABLE[80:, 80:240], LANES[80:, 39:42] = True, True
WEATHER = {"weather": "snowy", "timeofday": "night"}


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def coded(mask, background, foreground):
    return np.where(mask, foreground, background).astype(np.uint8)


def polygon(vertices, closed):
    return [{"vertices": vertices, "types": "L" * len(vertices), "closed": closed}]


def frame_list(*labels):
    return [{"name": "a.png", "attributes": WEATHER, "labels": list(labels)}]


CAR = {"category": "car", "box2d": BOX}
PER_IMAGE = {
    "name": "a",
    "attributes": WEATHER,
    "frames": [
        {
            "objects": [
                CAR,
                {"category": "area/alternative", "poly2d": [[*each, "L"] for each in AREA]},
                {"category": "area/unknown", "poly2d": [[0, 0, "L"], [90, 0, "L"], [0, 70, "L"]]},
                *(
                    {"category": "lane/single white", "poly2d": [[*each, "L"] for each in edge]}
                    for edge in EDGES
                ),
            ]
        }
    ],
}
COCO = {
    "images": [{"id": 7, "file_name": "C:\\frames\\a.png", "width": 2 * WIDTH, "height": 2 * HEIGHT}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [64, 32, 128, 64], "segmentation": []},
        {
            "image_id": 7,
            "category_id": 2,
            "bbox": [0, 0, 1, 1],
            "segmentation": [(2 * np.ravel(AREA)).tolist()],
        },
        {
            "image_id": 7,
            "category_id": 3,
            "segmentation": {
                "size": [HEIGHT, WIDTH],
                "counts": coco_mask.encode(np.asfortranarray(LANES, np.uint8))["counts"].decode(),
            },
        },
    ],
    "categories": [{"id": 1, "name": "Car"}, {"id": 2, "name": "drivable_area"}, {"id": 3, "name": "lane"}],
}
YOLO_BOX = "0.2 0.2 0.2 0.2\n"
LAYOUTS = {
    "yolop": {
        "det_annotations/train/a.json": PER_IMAGE,
        "da_seg_annotations/train/a.png": np.dstack(
            [coded(DRIVABLE, 0, 127)] * 3 + [coded(DRIVABLE, 255, 255)]
        ),
        "ll_seg_annotations/train/a.png": LANES,
    },
    "per-image": {"labels/100k/train/a.json": PER_IMAGE},
    "list-2018": {
        "labels/bdd100k_labels_images_train.json": frame_list(
            CAR,
            {
                "category": "drivable area",
                "attributes": {"areaType": "direct"},
                "poly2d": polygon(AREA, True),
            },
            *(
                {
                    "category": "lane",
                    "attributes": {"laneType": "single white"},
                    "poly2d": polygon(edge, False),
                }
                for edge in EDGES
            ),
        )
    },
    "scalabel-polygons": {
        "labels/det_20/det_train.json": {"frames": frame_list(CAR)},
        "labels/drivable/polygons/drivable_train.json": frame_list(
            {"category": "direct", "poly2d": polygon(AREA, True)}
        ),
        "labels/lane/polygons/lane_train.json": frame_list(
            *({"category": "single white", "poly2d": polygon(edge, False)} for edge in EDGES)
        ),
    },
    "scalabel-masks": {
        "labels/det_20/det_train.json": frame_list(CAR),
        "labels/drivable/masks/train/a.png": coded(DRIVABLE, 2, 0),
        "labels/drivable/colormaps/train/a.png": PICTURE,
        "labels/lane/masks/train/a.png": coded(LANES, 255, 0),  # 0 is a crosswalk.
    },
    "masks-2018": {
        "labels/train/a.json": {"name": "a.png", "labels": [CAR]},
        "drivable_maps/labels/train/a_drivable_id.png": coded(DRIVABLE, 0, 2),
        "lanes/train/a.png": coded(LANES, 0, 1),
    },
    "a-yolom": {
        "detection-object/labels/train2017/a.txt": f"2 {YOLO_BOX}2 {YOLO_BOX}",
        "seg-drivable-10/labels/train2017/a.txt": "10 .25 .5 .75 .5 .75 1 .25 1",
        "seg-lane-11/labels/train2017/a.txt": "11 .123 .5 .129 .5 .129 1 .123 1",
    },
    "yolo": {
        "data.yaml": "names: {0: road, 1: car, 2: lane}",
        "labels/train/a.txt": f"1 {YOLO_BOX}\n0 .25 .5 .75 .5 .75 1 .25 1\n2 .123 .5 .129 .5 .129 1 .123 1",
    },
    "coco": {"annotations/instances_train2017.json": COCO},
}


def dataset(root, layout="yolop", changes=None):
    return write(root, {"images/train/a.png": PICTURE} | LAYOUTS[layout] | (changes or {}))


def assert_labels(root):
    (frame,) = read_split(root, "train")
    sample = frame.load()
    assert sample.boxes.categories == ("car",)
    np.testing.assert_allclose(sample.boxes.corners, [list(BOX.values())], atol=1e-3)
    assert Confusion.between(sample.drivable, DRIVABLE).iou > 0.97
    assert Confusion.between(sample.lanes, LANES).iou > 0.9
    return sample


@pytest.mark.parametrize(
    ("layout", "streamed"),
    [(layout, False) for layout in LAYOUTS]
    + [(layout, True) for layout in ("list-2018", "scalabel-polygons", "coco")],
)
def test_each_layout_reads_alike_as_windows_saves_it(tmp_path, layout, streamed, monkeypatch):
    root = dataset(tmp_path / "mes données", layout)
    if streamed:
        monkeypatch.setattr(json_labels, "STREAMED_FROM_BYTES", 0)
    assert_labels(root)
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if path.suffix != ".png":
            path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
        path.rename(path.with_suffix(path.suffix.upper()))
    write(root, {"images/train/._a.png": b"\0", "images/train/Thumbs.db": b"\0", "README.txt": "hello"})
    assert_labels(root)


def test_an_accent_matches_however_it_is_composed(tmp_path):
    name = "rue d'été 1.5"
    files = {
        f"images/{unicodedata.normalize('NFD', name)}.png": PICTURE,
        f"labels/{name}.txt": "0 " + YOLO_BOX,
        "classes.txt": "car\n",
    }
    assert read_split(write(tmp_path, files), "train")[0].load().boxes.categories == ("car",)


@pytest.mark.parametrize("form", ["grey", "grey-16", "rgba", "palette", "exif"])
def test_each_kind_of_image_reads_upright_in_rgb(tmp_path, form):
    picture, exif = Image.fromarray(PICTURE), Image.Exif()
    if form == "exif":
        picture, exif[0x0112] = picture.transpose(Image.Transpose.ROTATE_90), 6
    elif form == "grey-16":
        picture = Image.fromarray(PICTURE[..., 0].astype(np.uint16) * 257)
    else:
        picture = (
            picture.quantize() if form == "palette" else picture.convert({"grey": "L", "rgba": "RGBA"}[form])
        )
    picture.save(dataset(tmp_path) / "images/train/a.png", exif=exif)
    np.testing.assert_allclose(assert_labels(tmp_path).image.astype(int), PICTURE, atol=1)


@pytest.mark.parametrize(
    "labels",
    [
        {"labels/train/a.txt": ""},
        {"det_annotations/train/a.json": ""},
        {"det_annotations/train/a.json": {"frames": [{"objects": None}]}},
        {"labels/train.json": [{"name": "a.png", "labels": None}]},
        {"labels/train.json": [{"name": "a.png"}]},
    ],
)
def test_an_empty_label_is_a_frame_without_boxes(tmp_path, labels):
    (frame,) = read_split(write(tmp_path, {"images/train/a.png": PICTURE} | labels), "train")
    assert frame.tasks == ("boxes",)
    assert frame.load().boxes.corners.shape == (0, 4)


def test_an_ambiguous_drivable_coding_is_named_and_can_be_settled(tmp_path):
    root = dataset(tmp_path, changes={"da_seg_annotations/train/a.png": coded(DRIVABLE, 2, 1)})
    with pytest.raises(InputError, match=r"ambiguous.*a\.png.*background-0 or background-2"):
        read_split(root, "train")
    assert_labels(write(root, {"dataset.toml": 'drivable_coding = "background-2"'}))


def test_yolo_ids_without_names_are_not_guessed(tmp_path):
    root = write(tmp_path, {"images/a.png": PICTURE, "labels/a.txt": "2 " + YOLO_BOX})
    with pytest.raises(InputError, match=r"found 2; name the ids in a classes\.txt"):
        read_split(root, "train", ["vehicle"])


def test_a_category_that_might_be_a_vehicle_is_not_dropped_in_silence(tmp_path):
    labels = frame_list(*({"category": name, "box2d": BOX} for name in ("van", "Lorry", "person")))
    reading = DataFolder(write(tmp_path, {"a.png": PICTURE, "labels.json": labels})).read("train")
    assert [note.split(": ")[-1] for note in reading.notes_for(["vehicle"])] == ["lorry"]


def with_box(**corners):
    return {"frames": [{"objects": [{"category": "car", "box2d": BOX | corners}]}]}


@pytest.mark.parametrize(
    ("layout", "file", "content", "cause"),
    [
        ("yolop", "images/train/a.png", b"", "not a readable picture"),
        ("yolop", "det_annotations/train/a.json", '{"frames": [', "not valid JSON"),
        ("yolop", "det_annotations/train/a.json", {"shapes": []}, "not BDD100K, Scalabel or COCO"),
        ("yolop", "det_annotations/train/a.json", "{}".encode("utf-16"), "UTF-8"),
        ("yolop", "det_annotations/train/a.json", with_box(x1=float("nan")), "finite"),
        ("yolop", "det_annotations/train/a.json", with_box(x2=3), "top left"),
        ("yolop", "det_annotations/train/a.json", with_box(x1=500, x2=600), "outside its 320x160 image"),
        ("yolop", "da_seg_annotations/train/a.png", DRIVABLE[:100], "not the shape"),
        ("yolop", "da_seg_annotations/train/a.png", coded(DRIVABLE, 0, 13), "values up to 13"),
        ("yolop", "ll_seg_annotations/train/a.png", coded(LANES, 90, 0), "coding"),
        ("yolop", "labels/det_train.json", frame_list(CAR), "boxes labels in both"),
        (
            "list-2018",
            "labels/bdd100k_labels_images_train.json",
            frame_list(CAR | {"category": None}),
            "not a name",
        ),
        ("yolo", "labels/train/a.txt", "1 64 32 64 32", "line 1.*not pixels"),
        ("yolo", "labels/train/a.txt", "\n1 0,2 0,2 0,2 0,2", "line 2"),
        ("yolo", "labels/train/a.txt", "9 " + YOLO_BOX, "9 is not the id"),
        ("coco", "annotations/instances_train2017.json", COCO | {"categories": []}, "category_id 1"),
    ],
)
def test_a_fault_names_its_file_and_cause(tmp_path, layout, file, content, cause):
    reading = DataFolder(dataset(tmp_path, layout, {file: content})).read("train")
    check_split(reading)
    assert len(reading.faults) == 1
    with pytest.raises(InputError, match=cause) as error:
        reading.require_sound()
    assert file in str(error.value)


def test_a_truncated_jpeg_is_a_fault(scenes, tmp_path):
    frame = read_split(shutil.copytree(scenes, tmp_path / "data"), "val")[0]
    frame.path.write_bytes(frame.path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=frame.path.name):
        frame.load()


@pytest.mark.parametrize("folder", ["images", "det_annotations", "da_seg_annotations", "ll_seg_annotations"])
def test_one_missing_file_is_a_fault_unless_it_is_meant(scenes, tmp_path, folder):
    root = shutil.copytree(scenes, tmp_path / "data")
    lost = sorted((root / folder / "train").iterdir())[2]
    lost.unlink()
    with pytest.raises(InputError, match=f"{lost.stem}.* is missing"):
        read_split(root, "train")
    frames = read_split(write(root, {"dataset.toml": "partial_labels = true"}), "train")
    assert sum(len(frame.tasks) == 3 for frame in frames) == 7


def test_many_missing_labels_leave_frames_labelled_for_the_other_tasks(scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / "data")
    shutil.rmtree(root / "da_seg_annotations")
    for path in sorted((root / "ll_seg_annotations/train").iterdir())[:4]:
        path.unlink()
    reading = DataFolder(root).read("train")
    assert [frame.tasks for frame in reading.require_sound()] == [("boxes",)] * 4 + [("boxes", "lanes")] * 4
    assert "4 train frames have no lanes labels" in reading.notes[0]


def test_frames_of_one_name_in_two_clips_keep_their_own_labels(tmp_path):
    files = {f"images/train/{clip}/1.png": PICTURE for clip in "ab"} | {"classes.txt": "car\nbus"}
    files |= {f"labels/train/{clip}/1.txt": f"{index} {YOLO_BOX}" for index, clip in enumerate("ab")}
    frames = read_split(write(tmp_path, files), "train")
    assert [(frame.name, *frame.load().boxes.categories) for frame in frames] == [
        ("a/1", "car"),
        ("b/1", "bus"),
    ]


def test_label_files_may_divide_one_folder_of_images(tmp_path):
    files = {f"{folder}/{stem}.png": PICTURE * 0 for folder in ("images", "lanes") for stem in "abc"}
    for split, stems in (("train", "ab"), ("val", "c")):
        files[f"det_{split}.json"] = [{"name": f"{stem}.png", "labels": [CAR]} for stem in stems]
    root = write(tmp_path, files)
    assert [[frame.name for frame in read_split(root, split)] for split in ("train", "val")] == [
        ["a", "b"],
        ["c"],
    ]


def test_a_frames_own_name_does_not_move_it_to_another_split(tmp_path):
    root = write(tmp_path, {"test_drive.png": PICTURE, "test_drive.json": PER_IMAGE})
    assert_labels(root)


def test_a_bezier_piece_takes_three_vertices_and_may_end_on_the_first():
    vertices = [[0, 0], [8, 0], [8, 8], [0, 8]]
    assert [6, 4] in Curve.of(vertices, "LCLL", closed=False).points().tolist()
    assert [4, 6] in Curve.of(vertices, "LLCC", closed=True).points().tolist()
    assert Curve.of(vertices, "LLCC", closed=False).points().tolist() == vertices


def test_run_lengths_decode_as_pycocotools_encodes_them():
    mask = np.random.default_rng(0).random((37, 53)).cumsum(0) % 9 < 2
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert np.array_equal(draw_shapes([Runs.of(counts, 37, 53)], Size(53, 37)), mask)
