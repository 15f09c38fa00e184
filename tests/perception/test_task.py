import numpy as np
import pytest
import torch

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.perception.model.store import load_model, to_arrays
from wayside.perception.scoring.evaluate import METRICS
from wayside.task import DEFAULT_TASK, TaskSetup, Turn, load_task


def small_task(**setup):
    task = load_task(DEFAULT_TASK, TaskSetup({"image_size": "160x96"}, **setup))
    task.val_frames = task.val_frames[:8]
    return task


def test_rounds_of_training_raise_the_scores_and_the_fleets_checkpoint_loads(tmp_path):
    task = small_task()
    model = task.build_model()
    before = task.evaluate(model)
    for number in range(3):
        task.train(model, Turn(number, 3))
    after = task.evaluate(model)
    assert tuple(after) == METRICS
    assert after["drivable_miou"] > before["drivable_miou"] + 30
    assert after["lane_iou"] > before["lane_iou"] + 10
    assert after["map50"] > before["map50"] + 10

    Checkpoint(to_arrays(model.state_dict()), task.config()).save(tmp_path / "model.safetensors")
    assert task.evaluate(load_model(tmp_path / "model.safetensors")) == pytest.approx(after, abs=0.1)


def test_the_seed_fixes_the_first_weights_and_an_endless_round():
    def trained(seed):
        task = small_task(seed=seed)
        task.train_frames = task.train_frames[:8]
        model = task.build_model()
        task.train(model, Turn(1000, None))
        assert not torch.equal(model.lanes.output.weight, task.build_model().lanes.output.weight)
        return torch.nn.utils.parameters_to_vector(each.contiguous() for each in model.parameters())

    assert torch.equal(trained(1), trained(1))
    assert not torch.equal(trained(1), trained(2))


def test_every_tensor_is_in_the_trunk_or_in_one_segment():
    task = small_task()
    prefixes = [prefix for each in task.segments().values() for prefix in each]
    names = list(task.build_model().state_dict())
    assert all(name.startswith(("trunk.", *prefixes)) for name in names)
    assert all(sum(map(name.startswith, prefixes)) <= 1 for name in names)
    assert all(any(name.startswith(prefix) for name in names) for prefix in prefixes)


def test_each_vehicle_generates_its_own_scenes():
    first, second = (small_task(part=part, parts=2) for part in range(2))
    images = [
        frames[0].load().image for frames in (first.train_frames, second.train_frames, first.val_frames)
    ]
    assert len({image.tobytes() for image in images}) == 3
    assert np.array_equal(images[2], second.val_frames[0].load().image)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "huge"}, "nano or base"),
        ({"image_size": "320"}, "WIDTHxHEIGHT"),
        ({"image_size": "320x180"}, "multiple of 32"),
        ({"image_size": "32000x192"}, "2048"),
        ({"classes": "car,car"}, "distinct"),
        ({"colour": "red"}, "no option 'colour'"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        load_task(DEFAULT_TASK, TaskSetup(options))


def test_real_shares_by_weather_cover_the_train_split_once(real_data):
    setups = [
        TaskSetup(data=real_data / "bdd100k-native", part=part, parts=5, split="weather") for part in range(5)
    ]
    tasks = [load_task(DEFAULT_TASK, setup) for setup in setups]
    tasks[0].check_data()
    shares = [task.train_frames for task in tasks]
    assert [len(share) for share in shares] == [8] * 5
    assert len({frame.name for share in shares for frame in share}) == 40
    assert sum(any(frame.attributes["timeofday"] == "night" for frame in share) for share in shares) == 1
