import pytest

from tests.compose.stack import SERVICES, Stack
from wayside.perception.data.convert import write_datasets
from wayside.perception.scenes import generated_frames


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """So little that a round is mostly the protocol, and no delay can hide behind training."""
    folder = tmp_path_factory.mktemp("compose") / "data"
    splits = {"train": generated_frames("train", 40), "val": generated_frames("val", 1)}
    write_datasets({"": splits}, folder, longest_side=160)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)  # The containers read it as another user.
    return folder


@pytest.fixture(scope="session")
def running(data):
    stack = Stack(data)
    try:
        stack.compose("up", "--build", "--detach")
        stack.log_in()
        stack.whole_round()
        yield stack
    finally:
        stack.compose("down", "--volumes", "--remove-orphans")


@pytest.fixture
def stack(running, request):
    """The one fleet that all tests share. A test leaves it whole; after one that fails, this does."""
    failures = request.session.testsfailed
    yield running
    if request.session.testsfailed > failures:
        print(running.compose("logs", "--tail", 15))
        running.wayside("chaos", "restore", *SERVICES)
        running.until(lambda status: status["rsus_alive"] == 5)
        running.resume()
