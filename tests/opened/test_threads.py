"""Threads share an array whose cache is too small, so chunks are evicted in mid-read."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import tuned
from support.sources import KINDS, stored

import fastchunk

VALUES = np.arange(64 * 4096, dtype="i4").reshape(64, 4096)
CHUNKS = (8, 4096)


@pytest.mark.parametrize("kind", KINDS)
def test_every_element_of_out_is_written(tmp_path, kind):
    def count_wrong_reads(seed):
        wrong = 0
        for row in np.random.default_rng(seed).integers(0, 48, turns).tolist():
            out = np.full((16, 4096), -1, "i4")
            array.read(np.s_[row : row + 16], out=out)
            wrong += not np.array_equal(out, VALUES[row : row + 16])
        return wrong

    turns = 20 if kind in ("bz2", "virtual", "fetched") else 250
    # This tuning divides even small chunks among threads.
    with stored(kind, VALUES, CHUNKS, tmp_path) as source, tuned((16384, 131072, 4096, 2**40)):
        time.sleep(0.05)  # A file that has only just changed is not cached.
        array = fastchunk.open(source, cache=5 * 8 * 4096 * 4 // 2, threads=3)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(count_wrong_reads, range(4))) == [0] * 4
