import gzip
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from wayside.errors import InputError
from wayside.safety.pacbayes.readers import read_images


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.astype(np.uint8).tobytes()
    )


def write_classes(folder, count, seed=0):
    random = np.random.default_rng(seed)
    for name, low in (("dark", 0), ("light é", 128)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(random.integers(low, low + 128, (10, 12), np.uint8)).save(
                folder / name / f"{number}.png"
            )


@pytest.fixture
def idx_folder(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (16, 4, 5))
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images[:12])))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.arange(12) % 2 * 2)))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(images[11:]))
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(idx(np.zeros(5)))
    return tmp_path


def test_idx_files_keep_their_labels_and_a_leaked_test_image_is_left_out(idx_folder):
    data = read_images(idx_folder, 32)
    assert data.examples.inputs.shape == (12, 1, 4, 5)
    assert data.examples.labels.tolist() == [0, 2] * 6
    assert (data.classes, len(data.test)) == (["0", "1", "2"], 4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t10k-images.idx3-ubyte", idx(np.zeros((5, 4, 5)))[:-1], "does not hold the 100 bytes"),
        ("t10k-images.idx3-ubyte", b"\0\0\x08\x03" + b"\xff" * 12, "declares"),
        ("t10k-images.idx3-ubyte", b"<html>", "not an idx file"),
        ("t10k-images.idx3-ubyte", idx(np.zeros((5, 4, 4))), "differ in size"),
        ("t10k-labels.idx1-ubyte", idx(np.zeros(4)), "pair up"),
        ("train-labels-idx1-ubyte.gz", gzip.compress(idx(np.zeros(12)), mtime=0)[:-9], "not a whole gzip"),
        ("extra-images-idx3-ubyte", b"", "one training set"),
    ],
    ids=range(7),
)
def test_broken_idx_files_are_named(idx_folder, name, content, message):
    (idx_folder / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_images(idx_folder, 32)


def test_class_folders_skip_litter_and_count_a_copy_once(tmp_path):
    write_classes(tmp_path, 3)
    shutil.copy(tmp_path / "dark/0.png", tmp_path / "dark/0 - Copy.PNG")
    for litter in (".DS_Store", "dark/Thumbs.db", "dark/._0.png", "README.txt"):
        (tmp_path / litter).write_text("litter")
    data = read_images(tmp_path, 8)
    assert (data.classes, data.test) == (["dark", "light é"], None)
    assert (len(data.examples.labels), len(data.examples)) == (7, 6)
    (tmp_path / "dark/9.png").write_text("cut short")
    with pytest.raises(InputError, match=r"9\.png is not a readable picture"):
        read_images(tmp_path, 8)


@pytest.mark.parametrize("held_out", ["test", "val", "Validation", "valid"])
def test_split_folders_are_not_taken_for_classes(tmp_path, held_out):
    write_classes(tmp_path / "train", 3)
    write_classes(tmp_path / held_out, 2, seed=1)
    data = read_images(tmp_path, 8)
    assert (data.classes, len(data.examples), len(data.test)) == (["dark", "light é"], 6, 4)


def test_mnist_is_read_whole(real_data):
    data = read_images(real_data / "mnist", 32)
    assert (len(data.examples), len(data.test), len(data.classes)) == (60_000, 10_000, 10)
    assert data.examples.labels[:5].tolist() == [5, 0, 4, 1, 9]


def test_the_command_certifies_a_users_model_on_class_folders(wayside, tmp_path):
    write_classes(tmp_path / "data", 100)
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n"
        "class Flatten(nn.Module):\n"
        "    def forward(self, x): return x.view(x.size(0), -1)\n"
        "def build():\n"
        "    print('building')\n"
        "    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), Flatten(), nn.Linear(16, 2))\n"
    )
    done = wayside(
        *("safety", "certify", tmp_path / "data", "--model", f"{tmp_path}/mine.py:build", "--side", 4),
        *("--prior-steps", 150, "--steps", 10, "--draws", 2000, "--out", tmp_path / "out", "--json"),
        env={"OMP_NUM_THREADS": "1"},
    )
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "out/certificate.json").read_text())
    assert (tmp_path / "out/classifier.safetensors").is_file()
    assert result["test"]["method"] == "Clopper-Pearson"
    for name in ("conditional_gaussian", "standard_pac_bayes", "vc", "test"):
        assert result[name]["confidence"] == pytest.approx(0.965)
        assert result[name]["test_error"] <= result[name]["bound"] <= (1 if name == "vc" else 0.2)
