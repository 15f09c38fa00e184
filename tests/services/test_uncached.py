import itertools
import os

import numpy as np
import pytest

from wayside_services import uncached


@pytest.mark.parametrize("direct", [True, False], ids=["direct", "not offered"])
@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 2**20, 2 * 2**20, 5 * 2**20 + 4097])
def test_any_size_comes_back_whole_in_pieces_of_any_size(tmp_path, monkeypatch, size, direct):
    if not direct:
        monkeypatch.delattr(os, "O_DIRECT", raising=False)
    content, path = np.random.default_rng(size).bytes(size), tmp_path / "file"
    cuts = [0, 1, 700, 3 * 2**20 + 5, 6 * 2**20]
    with uncached.atomic_writer(path) as file:
        for start, stop in itertools.pairwise(cuts):
            file.write(content[start:stop])
    assert path.read_bytes() == content
    with uncached.reader(path) as file:
        for start, stop in itertools.pairwise(cuts):
            assert file.read(stop - start) == content[start:stop]
        assert file.read(1) == b""


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyError), uncached.atomic_writer(path) as file:
        file.write(bytes(3 * 2**20))
        raise KeyError
    assert [(found, found.read_bytes()) for found in tmp_path.iterdir()] == [(path, b"old")]
