"""TuSimple's label and prediction files."""

from contextlib import suppress

import numpy as np

from wayside.errors import InputError
from wayside.lanes.tusimple import read_records

_LINE = b'{"raw_file": "%s.jpg", "lanes": [[-2, 5, 9], [7, 8, -2]], "h_samples": [10, 20, 30], "run_time": 4}'
SEEDS = [_LINE % b"a" + b"\n" + _LINE % b"b", b"[" + _LINE % b"a" + b"]"]


def check(content, folder):
    (path := folder / "labels.json").write_bytes(content)
    with suppress(InputError):
        assert all(np.isfinite(record.lanes).all() for record in read_records(path, need_rows=False))
        assert all(np.isfinite(curve).all() for record in read_records(path) for curve in record.curves())
