"""What a user installs, and how quickly it starts."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from wayside_services.addresses import free_ports

ROOT = Path(__file__).parents[2]
HEAVY = {"cryptography", "cv2", "docker", "fastapi", "grpc", "jinja2", "numba", "numpy", "redis", "torch"}


def test_the_wheel_holds_every_file_of_both_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in (ROOT / "shared" / "wayside", ROOT / "services" / "wayside_services")
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {Path(name).suffix for name in sources} >= {
        ".html",
        ".js",
        ".css",
        ".svg",
        ".j2",
        ".jinja",
        ".toml",
    }
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


@pytest.mark.parametrize(
    ("command", "answer"), [("--help", "Commands:"), ("status", "no reputation service")]
)
def test_a_quick_command_imports_nothing_heavy(wayside, command, answer):
    variables = {"PYTHONPROFILEIMPORTTIME": "1", "WAYSIDE_URL": f"127.0.0.1:{free_ports(1)[0]}"}
    result = wayside(command, env=variables)
    assert answer in result.stdout + result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY
