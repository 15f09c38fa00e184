"""How a user's task, its requirements and its options get into the containers. No engine is needed."""

import sys

import pytest
import yaml

from tests.compose.test_files import command
from wayside.errors import InputError
from wayside_services.provisioning import FleetOffice

AWKWARD = 'it\'s "${HOME}" $(id) # a: {b}\nnext ✓ 😀'


def services_of(folder, *options, name="docker-compose.yml"):
    command("init", folder, "--compose", *options)
    return yaml.safe_load((folder / name).read_text())["services"]


def code_mounts(service):
    return [each for each in service["volumes"] if isinstance(each, dict) and "/task" in each["target"]]


def test_those_that_train_mount_the_code_and_install_its_requirements(write_task, tmp_path):
    (tmp_path / "requirements.txt").write_text(
        "# Mine\neinops>=0.8  # why\n\nwayside[learn]\nrich; os_name=='posix'\n"
    )
    options = ["--task", write_task("task = Sound")]
    services = services_of(tmp_path / "stack", *options)
    for name in ("provision", "reputation", "vehicle-5"):
        [mount] = code_mounts(services[name])
        assert (mount["source"], mount["read_only"], mount["target"]) == (
            "..",
            True,
            services[name]["working_dir"],
        )
    assert not code_mounts(services["rsu-1"])
    wanted = "einops>=0.8\nrich; os_name=='posix'"
    assert services["provision"]["build"]["args"] == {"TASK_REQUIREMENTS": wanted}
    gpu = services_of(tmp_path / "stack", *options, name="docker-compose.gpu.yml")
    assert gpu["vehicle-1"]["build"]["args"] == {"TASK_REQUIREMENTS": wanted, "TORCH_INDEX": ""}

    (tmp_path / "requirements.txt").write_text("einops>=0.9")
    assert services_of(tmp_path / "stack", *options)["vehicle-1"]["image"] != services["vehicle-1"]["image"]
    (tmp_path / "requirements.txt").write_text("-r base.txt")
    with pytest.raises(InputError, match="sees no file of yours"):
        services_of(tmp_path / "stack", *options)


def test_a_project_with_a_src_folder_gives_its_dependencies(write_task, tmp_path):
    (tmp_path / "pyproject.toml").write_text('project = {name = "mine", dependencies = ["einops"]}')
    reference = write_task("task = Sound", tmp_path / "src" / "mine")
    sys.path.append(str(tmp_path / "src"))
    provision = services_of(tmp_path, "--task", f"mine.{reference}")["provision"]
    assert code_mounts(provision)[0]["source"] == "src"
    assert provision["build"]["args"] == {"TASK_REQUIREMENTS": "einops"}


def test_an_installed_package_is_mounted_without_its_neighbours(write_task, tmp_path):
    reference = write_task("task = Sound", (site := tmp_path / "site-packages") / "theirs")
    (record := site / "theirs-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1\nRequires-Dist: einops\n")
    (record / "top_level.txt").write_text("theirs\n")
    sys.path.append(str(site))
    provision = services_of(tmp_path, "--task", f"theirs.{reference}")["provision"]
    [mount] = code_mounts(provision)
    assert (mount["source"], mount["target"]) == ("site-packages/theirs", "/task/theirs")
    assert provision["build"]["args"] == {"TASK_REQUIREMENTS": "einops"}


def test_options_stay_text_and_a_variable_overrides_them(write_task, tmp_path):
    options = ["--task-option", f"note={AWKWARD}", "--task-option", "steps=1", "--model", "$x}"]
    written = services_of(tmp_path, "--task", write_task("task = Sound"), *options)["provision"]["command"]
    assert "$" not in "".join(written).replace("$$", "")
    flags = [flag.replace("$$", "$") for flag in written[4:]]
    command("provision", tmp_path / "fleet", tmp_path / "redis", *flags, "--task-option", "steps=2")
    assert FleetOffice(tmp_path / "fleet").fleet.task_options == {
        "note": AWKWARD,
        "steps": "2",
        "model": "$x}",
    }


def test_an_attack_that_the_task_cannot_suffer_stops_the_up(write_task, tmp_path):
    task = ["--task", write_task("task = Sound")]
    with pytest.raises(InputError, match="needs the perception task"):
        command("provision", tmp_path / "fleet", tmp_path / "redis", *task, "--attack", "erase-lanes:1")
    assert not (tmp_path / "fleet").exists()
