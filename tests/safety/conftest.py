import pytest


@pytest.fixture
def seeded_torch():
    """One thread: these networks are too small to share out, and waiting threads slow a busy machine."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
