"""Whole reads into new arrays, from files in the page cache, by readers that are already open."""

from functools import lru_cache

import pytest
import zarr
from contenders import READERS, in_turns, reader
from public_data import ARRAYS
from workloads import BLOSC, WORKLOADS, stored

FORMATS = {
    "Blosc-LZ4": {"compressors": BLOSC, "zarr_format": 2},
    "zstd": {"compressors": zarr.codecs.ZstdCodec(), "zarr_format": 3},
}
FIRST = "fastchunk, first"  # as in a process that has freed no result yet


@lru_cache(maxsize=1)
def public(folder, case):
    name, codec = case.split(", ")
    values, chunks = ARRAYS[name][0](), ARRAYS[name][1]
    zarr.create_array(
        folder / case.replace(", ", "-"), data=values, chunks=chunks, **FORMATS[codec]
    )
    return folder / case.replace(", ", "-"), values


@pytest.fixture
def read_all(contender, monkeypatch):
    if contender == FIRST:
        monkeypatch.setenv("FASTCHUNK_SPARE_BYTES", "0")
    return lambda path: reader(contender.removesuffix(", first"), path)


@in_turns([f"{name}, {codec}" for name in ARRAYS for codec in FORMATS], [FIRST, *READERS])
def test_public(measure, folder, read_all, case, contender, turn):
    path, values = public(folder, case)
    read = read_all(path)
    measure(lambda: read(...), values, rounds=7)


# zarr's default pipeline is never the fastest of these, and takes longer than all the others.
@in_turns(WORKLOADS, [FIRST, *(name for name in READERS if name != "zarr")])
def test_synthetic(measure, folder, read_all, case, contender, turn):
    read = read_all(stored(folder, case))
    measure(lambda: read(...), WORKLOADS[case].values, rounds=2)
