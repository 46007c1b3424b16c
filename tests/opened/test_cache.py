"""The cache of decoded chunks, and arrays that are shared among threads and processes."""

import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy as shallow_copy

import h5py
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.pipeline import piped
from support.programs import on_linux, renames_open_files, run_program, without_sanitizers
from support.sources import stored

import fastchunk

VALUES = sample((64, 96), "i4")
CHUNKS = (16, 32)
CHUNK_BYTES = 16 * 32 * 4
PLENTY = 2**30


def cache_of(array):
    return array._reader.cache


def let_timestamps_settle():
    """A file that has only just changed could change again unseen, so it is not cached."""
    time.sleep(0.05)


@pytest.mark.parametrize("kind", ["files", "shards", "memory", "fetched", "deflate", "writable"])
def test_a_chunk_is_decoded_once_and_results_are_copies(tmp_path, kind):
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        let_timestamps_settle()
        array = fastchunk.open(source, cache=PLENTY, strict=True)
        for row in range(16):
            array[row][...] = 0
            assert_same(array[row], VALUES[row])
        assert cache_of(array).fills == 3
        array.clear_cache()
        assert cache_of(array).bytes == 0


@pytest.mark.parametrize("kind", ["files", "shards", "raw"])
def test_local_files_that_are_rewritten_or_deleted_are_seen(tmp_path, kind):
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source, cache=PLENTY)
        for value in range(1, 7):
            if value % 2:
                let_timestamps_settle()
            array[...]
            source[:20] = value
            assert (array[:20] == value).all()
        let_timestamps_settle()
        array[...]
        shutil.rmtree(source.store.root / "c")
        assert not array[...].any()


@pytest.mark.parametrize("kind", ["memory", "fetched", "writable"])
def test_writes_through_fastchunk_are_seen_and_others_after_clearing(tmp_path, kind):
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source, cache=PLENTY)
        for value, strict in ((1, True), (2, False)):
            array[...]
            fastchunk.write(source, value, 3, strict=strict)
            assert (array[3] == value).all()
        if kind != "writable":
            piped(source)[3] = 3
            assert (array[3] == 3).all()
        source[3] = 4
        array.clear_cache()
        assert (array[3] == 4).all()


def test_what_is_cached_is_not_fetched_again(tmp_path, server):
    zarr.create_array(tmp_path, data=VALUES, chunks=CHUNKS)
    array = fastchunk.open(server.url, cache=PLENTY)
    server.requests.clear()
    array.boxes([[0, 0], [1, 1], [0, 0]], (2, 2))
    array[0, :40]
    assert server.requests == [("/c/0/0", None), ("/c/0/1", None)]


def test_the_budget_holds_and_the_least_recently_used_go_first():
    source = zarr.create_array({}, data=VALUES, chunks=CHUNKS)
    array = fastchunk.open(source, cache=(budget := 5 * CHUNK_BYTES // 2))
    for column in (0, 32, 0, 64, 0):
        array[0, column]
    assert cache_of(array).fills == 3
    assert_same(array[...], VALUES)
    assert 0 < cache_of(array).bytes <= budget
    too_small = fastchunk.open(source, cache=CHUNK_BYTES // 2)
    assert_same(too_small[...], VALUES)
    assert cache_of(too_small).bytes == 0


def test_a_failed_decode_leaves_nothing_behind():
    source = zarr.create_array(chunks_by_key := {}, data=VALUES, chunks=CHUNKS)
    array, whole = fastchunk.open(source, cache=PLENTY), chunks_by_key["c/0/0"]
    chunks_by_key["c/0/0"] = whole[:20]
    for _ in range(2):
        with pytest.raises(fastchunk.DecodeError, match="c/0/0"):
            array[0, 0]
    chunks_by_key["c/0/0"] = whole
    assert cache_of(array).bytes == 0
    assert array[0, 0] == VALUES[0, 0]


def test_threads_that_miss_together_decode_once():
    values = sample((1000, 1000), "i4")
    array = fastchunk.open(zarr.create_array({}, data=values, chunks=values.shape), cache=PLENTY)
    start = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda row: (start.wait(), array[row])[1], range(8)))
    assert_same(np.array(rows), values[:8])
    assert cache_of(array).fills == 1


@pytest.mark.parametrize("kind", ["files", "memory", "deflate", "virtual"])
def test_pickling_leaves_the_cache_behind(tmp_path, kind):
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source, cache=PLENTY, threads=1, strict=True)
        array[...]
        with pickle.loads(pickle.dumps(array)) as copy:
            assert cache_of(copy).bytes == 0
            assert_same(copy[...], VALUES)
        assert_same(shallow_copy(array)[...], VALUES)


@renames_open_files
def test_a_file_that_cannot_be_opened_again_does_not_pickle(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = fastchunk.open(file.create_dataset("d", data=VALUES))
        (tmp_path / "a.h5").rename(tmp_path / "b.h5")
        with pytest.raises(TypeError, match="no longer at that path"):
            pickle.dumps(array)


@without_sanitizers
def test_forking_while_threads_fill_the_cache(tmp_path, server):
    zarr.create_array(tmp_path / "array", data=np.arange(2**20), chunks=(2**18,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("d", data=np.arange(2**20), chunks=(2**18,), compression="gzip")
    program = """
        import h5py, signal
        arrays = [fastchunk.open(s, cache=3 * 2**20) for s in ("array", h5py.File("a.h5")["d"])]
        remote = fastchunk.open(sys.argv[1] + "/array")
        remote[0]
        def churn():
            while True:
                for array in arrays:
                    array[:: 2**18]
        threading.Thread(target=churn, daemon=True).start()
        for turn in range(10):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                signal.alarm(30)
                used = arrays + [remote] * (turn == 0)
                os._exit(any(array[:: 2**18].sum() != 6 * 2**18 for array in used))
            assert os.waitpid(child, 0)[1] == 0
        print("done", flush=True)
        os._exit(0)
    """
    assert run_program(program, tmp_path, server.url) == "done"


@on_linux
@without_sanitizers
def test_dropped_arrays_give_back_memory_and_descriptors(tmp_path):
    program = """
        import gc, h5py, zarr
        os.environ["FASTCHUNK_NUM_THREADS"] = "2"  # a chance wait would bring in more, with scratch
        values = np.arange(2**17)
        zarr.create_array("array", data=values, chunks=(2**16,), shards=(2**17,))
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("d", data=values, compression="lzf")
        def usage(rounds):
            for _ in range(rounds):
                for source in (zarr.open_array("array"), h5py.File("a.h5")["d"]):
                    fastchunk.open(source, cache=2**30)[...]
                    fastchunk.read(source, strict=True)
            del source
            gc.collect()
            return status("VmRSS"), len(os.listdir("/proc/self/fd"))
        before, after = usage(30), usage(300)
        print(after[0] - before[0] < 20_000, after[1] - before[1])
    """
    assert run_program(program, tmp_path) == "True 0"


@on_linux
@without_sanitizers
def test_memory_stays_near_the_budget_while_chunks_come_and_go(tmp_path):
    program = """
        import zarr
        os.environ["FASTCHUNK_SPARE_BYTES"] = "0"
        values = np.arange(400, dtype="i4").repeat(75_001).reshape(400, -1)
        source = zarr.create_array({}, data=values, chunks=(1, 75_001))
        array = fastchunk.open(source, cache=24 * 2**20, threads=1)
        before = status("VmRSS")
        for row in np.random.default_rng(0).integers(0, 400, 1000):
            assert (array[row, ::1000] == row).all()
        full = status("VmRSS") - before
        array.clear_cache()
        print(20_000 < full < 32_000, status("VmRSS") - before < 8_000)
    """
    assert run_program(program, tmp_path) == "True True"
