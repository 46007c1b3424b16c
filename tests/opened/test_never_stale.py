"""An opened array gives the values and the shape that are stored now."""

import shutil
import time

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.programs import on_linux, run_program, without_sanitizers
from support.routes import ROUTES, opened_by

import fastchunk

VALUES = np.arange(1, 1201, dtype="i4").reshape(40, 30)
caches = pytest.mark.parametrize("cache", [None, "1 MB"])


def assert_follows(opened, stored):
    """Changes `stored` with its own library, in every way that a user can."""
    assert_same(opened[...], VALUES)
    stored[...] = 1
    assert_same(opened[...], np.ones_like(VALUES))
    stored[...] = VALUES
    stored.resize((20, 30))
    assert_same(opened[...], VALUES[:20])
    assert_same(opened[-1], VALUES[19])
    for read in lambda: opened[25], lambda: opened.boxes([[15, 0]], (8, 2)):
        with pytest.raises(IndexError):
            read()
    stored.resize((50, 30))
    opened[-1] = 5
    assert_same(opened[...], stored[...])
    assert (opened.shape, len(opened), stored[49, 0]) == ((50, 30), 50, 5)


@caches
@pytest.mark.parametrize("route", [*ROUTES, "memory"])
@pytest.mark.parametrize("layout", [{"shards": (20, 30)}, {"zarr_format": 2}], ids=["v3", "v2"])
def test_a_zarr_array(tmp_path, route, layout, cache):
    place = {} if route == "memory" else tmp_path / "group/a"
    stored = zarr.create_array(place, data=VALUES, chunks=(10, 30), **layout)
    other = zarr.open_array(place) if route == "memory" else opened_by(route, place)
    assert_follows(fastchunk.open(other, cache=cache, strict=True), stored)


@caches
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_writable_dataset(tmp_path, compression, cache):
    options = {"chunks": (10, 30), "maxshape": (None, 30), "compression": compression}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("d", data=VALUES, **options)
        assert_follows(fastchunk.open(file["d"], cache=cache), stored)


@caches
def test_an_array_that_is_made_anew_or_removed(tmp_path, cache):
    zarr.create_array(tmp_path / "a", data=VALUES, chunks=(10, 30))
    opened = fastchunk.open(tmp_path / "a", cache=cache)
    for options in {"chunks": (10, 30)}, {"zarr_format": 2, "compressors": numcodecs.LZ4()}:
        time.sleep(0.05)
        opened[...]
        zarr.create_array(tmp_path / "a", data=VALUES.astype("f4"), overwrite=True, **options)
        assert_same(opened[...], VALUES.astype("f4"))
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(FileNotFoundError, match="has been removed"):
        opened[...]


@pytest.mark.parametrize("given", ["url", "array"])
def test_an_array_on_a_server(tmp_path, server, given):
    stored = zarr.create_array(tmp_path, data=VALUES, chunks=(10, 30))
    source = server.url if given == "url" else zarr.open_array(server.url, mode="r")
    opened, cached = fastchunk.open(source), fastchunk.open(source, cache="1 MB")
    assert_same(opened[...], cached[...])
    stored.resize((20, 30))
    assert_same(opened[...], VALUES[:20])
    stored.resize((50, 30))
    assert_same(opened[45], stored[45])
    cached.clear_cache()
    assert_same(cached[...], stored[...])


def test_a_chunk_that_is_rewritten_in_place_during_a_read(tmp_path):
    """The reader's signal handler stands in for another program."""
    zarr.create_array(
        tmp_path / "a", data=np.ones((2**13, 2**13), "u1"), chunks=(2**13, 2**13), compressors=None
    )
    program = """
        import signal
        def rewrite(*_):
            with open("a/c/0/0", "r+b") as file:
                file.write(bytes([2]) * 2**26)

        array, out = fastchunk.open("a", threads=1), np.ones((2**13, 2**13), "f2").T
        signal.signal(signal.SIGVTALRM, rewrite)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        print(np.ptp(array.read(out=out).view("u2")))
    """
    assert run_program(program, tmp_path) == "0"


@on_linux
@without_sanitizers
def test_the_indexes_of_closed_files_stay_within_the_bound(tmp_path):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((1,) * 8)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        space = h5py.h5s.create_simple((2**20, *[1] * 7))
        h5py.h5d.create(file.id, b"d", h5py.h5t.NATIVE_INT8, space, properties)
    for n in range(8):
        shutil.copy(tmp_path / "a.h5", tmp_path / f"{n}.h5")
    program = """
        import h5py
        before, files = status("VmRSS"), [h5py.File(f"{n}.h5") for n in range(8)]
        for file in files:
            fastchunk.read(file["d"], np.s_[::32], strict=True)
        for file in files:
            file.close()
        print(status("VmRSS") - before < (512 + 128) * 1024)
    """
    assert run_program(program, tmp_path) == "True"
