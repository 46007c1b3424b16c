"""HDF5 over HTTP: exact ranges, side by side, from one version of the file."""

import asyncio
import gc
import threading
import time
import weakref

import fsspec
import h5py
import numpy as np
import pytest
from support.arrays import assert_same
from support.programs import run_program, without_sanitizers

import fastchunk

VALUES = np.random.default_rng(0).integers(0, 2**20, (300, 100, 100), "i4")
BLOCK = 2**20


def make(path, values=VALUES, **options):
    with h5py.File(path, "w", libver=options.pop("libver", None)) as file:
        file.create_dataset("v", data=values, **options)


@pytest.mark.parametrize("cache_type", ["bytes", "blockcache", "none", "all"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"chunks": (1, 50, 50), "compression": "gzip"},
        {"chunks": (7, 64, 64), "compression": "gzip", "libver": "latest"},
    ],
)
def test_values(tmp_path, server, layout, cache_type):
    make(tmp_path / "a.h5", **layout)
    with (
        fsspec.filesystem("http").open(
            f"{server.url}/a.h5", block_size=BLOCK, cache_type=cache_type
        ) as stream,
        h5py.File(stream) as file,
    ):
        for key in np.s_[:, 3, 70], np.s_[5], np.s_[...], np.s_[::40]:
            assert_same(fastchunk.read(file["v"], key, strict=True), VALUES[key])


@pytest.fixture
def dataset(tmp_path, server):
    make(tmp_path / "a.h5", chunks=(10, 50, 50))
    with (
        fsspec.filesystem("http").open(
            f"{server.url}/a.h5", block_size=BLOCK, cache_type="blockcache"
        ) as stream,
        h5py.File(stream, rdcc_nbytes=0) as file,
    ):
        yield file["v"]


def test_a_series_fetches_only_its_chunks_and_does_so_once(server, dataset):
    server.bytes_sent = 0
    assert_same(fastchunk.read(dataset, np.s_[:, 3, 70]), VALUES[:, 3, 70])
    assert VALUES.nbytes / 4 <= server.bytes_sent < VALUES.nbytes / 4 + BLOCK
    server.requests.clear()
    assert_same(fastchunk.read(dataset, np.s_[:, 4, 71]), VALUES[:, 4, 71])
    assert server.requests == []


@pytest.mark.parametrize("layout", [{}, {"chunks": (10, 50, 50), "compression": 1}])
def test_a_server_that_sends_less_than_it_is_asked_for(tmp_path, server, layout):
    make(tmp_path / "a.h5", **layout)
    stream = fsspec.filesystem("http").open(f"{server.url}/a.h5", block_size=BLOCK)
    with stream, h5py.File(stream) as file:
        array = fastchunk.open(file["v"], strict=True)
        server.longest_range = 500_000
        assert_same(array[...], VALUES)


def test_requests_go_side_by_side(server, dataset):
    fastchunk.read(dataset, np.s_[:, 0, 0])
    four, arrived = threading.Barrier(4, timeout=30), iter(range(10**6))
    server.before_reply = lambda *_: next(arrived) < 4 and four.wait()
    assert_same(fastchunk.read(dataset), VALUES)
    assert not four.broken


@pytest.mark.parametrize("rows", [300, 299])
def test_a_file_that_is_replaced_is_noticed(tmp_path, dataset, rows):
    array = fastchunk.open(dataset, cache="1 GB")
    assert_same(array[:, 0, 0], VALUES[:, 0, 0])
    make(tmp_path / "a.h5", -VALUES[:rows], chunks=(10, 50, 50))
    for _ in range(2):  # Nothing of the new file may have been cached.
        with pytest.raises(OSError, match=r"a\.h5 has been replaced"):
            array[:, 99, 99]


def test_a_request_that_fails_is_an_error_and_the_next_read_works(server, dataset):
    fastchunk.read(dataset, np.s_[:, 0, 0])
    server.statuses["/a.h5"] = 500
    with pytest.raises(Exception, match="500"):
        fastchunk.read(dataset)
    server.statuses.clear()
    assert_same(fastchunk.read(dataset), VALUES)


def opened(server, **options):
    return h5py.File(
        fsspec.filesystem("http").open(f"{server.url}/a.h5", **{"block_size": BLOCK} | options)
    )


@pytest.mark.parametrize("cache_type", ["bytes", "blockcache", "readahead"])
@pytest.mark.parametrize("first", ["nothing", "h5py", "fastchunk"])
@pytest.mark.parametrize("key", [np.s_[...], np.s_[200, 0]], ids=["large", "small"])
def test_a_file_that_is_replaced_by_one_of_the_same_size(tmp_path, server, cache_type, first, key):
    make(tmp_path / "a.h5", chunks=(1, 50, 50))
    with opened(server, cache_type=cache_type) as file:
        dataset = file["v"]
        {"nothing": len, "h5py": lambda d: d[0], "fastchunk": lambda d: fastchunk.read(d, 0)}[
            first
        ](dataset)
        make(tmp_path / "a.h5", -VALUES, chunks=(1, 50, 50))
        with pytest.raises(OSError, match="has been replaced"):
            fastchunk.read(dataset, key)
        with fastchunk.h5py.enable(), pytest.raises(OSError, match="has been replaced"):
            dataset[key]


def test_what_h5py_reads_of_a_replaced_file_is_checked_too(tmp_path, server):
    make(tmp_path / "a.h5", chunks=(10, 50, 50), scaleoffset=0)
    with opened(server) as file:
        assert_same(fastchunk.read(dataset := file["v"], 0), VALUES[0])
        make(tmp_path / "a.h5", VALUES + 1, chunks=(10, 50, 50), scaleoffset=0)
        with pytest.raises(OSError, match="has been replaced"):
            fastchunk.read(dataset, 200)
        with fastchunk.h5py.enable(), pytest.raises(OSError, match="has been replaced"):
            dataset[250]


@pytest.mark.parametrize("cache_type", ["bytes", "none"])
def test_the_switch_notes_the_version_when_the_file_is_opened(tmp_path, server, cache_type):
    make(tmp_path / "a.h5")
    with fastchunk.h5py.enable(), opened(server, cache_type=cache_type) as file:
        dataset = file["v"]
        make(tmp_path / "a.h5", np.concatenate([VALUES[:-1], -VALUES[-1:]]))
        with pytest.raises(OSError, match="has been replaced"):
            dataset[...]


def test_mirrors_with_tags_of_their_own(tmp_path, server):
    make(tmp_path / "a.h5", chunks=(10, 50, 50))
    server.mirrors, server.last_modified = 2, "Mon, 01 Jan 2024 00:00:00 GMT"
    with opened(server) as file:
        assert_same(fastchunk.read(dataset := file["v"], np.s_[:100], strict=True), VALUES[:100])
        make(tmp_path / "a.h5", -VALUES, chunks=(10, 50, 50))
        server.last_modified = "Tue, 02 Jan 2024 00:00:00 GMT"
        with pytest.raises(OSError, match="has been replaced"):
            fastchunk.read(dataset, np.s_[200:])


@pytest.mark.parametrize("fate", ["replaced", "removed"])
@pytest.mark.parametrize("is_first_read", [True, False])
def test_a_failed_read_leaves_nothing_for_fsspecs_thread_to_free(
    tmp_path, server, fate, is_first_read
):
    def fail():
        make(tmp_path / "a.h5", chunks=(10, 50, 50))
        with fastchunk.h5py.enable(), opened(server) as file:
            dataset = file["v"]
            is_first_read or dataset[:30]
            make(tmp_path / "a.h5", -VALUES, chunks=(10, 50, 50))
            fate == "removed" and (tmp_path / "a.h5").unlink()
            try:
                dataset[100:]
            except OSError:
                return weakref.ref(dataset)

    gc.disable()
    try:
        assert fail()() is None
    finally:
        gc.enable()


class Bucket(fsspec.AbstractFileSystem):
    """Like gcsfs, this reads the newest generation even if it is aware of versions."""

    async_impl = version_aware = True
    mirror_sync_methods = cachable = False

    def info(self, path, **_):
        return {"name": path, "size": len(self.stored), "type": "file", **self.versions}

    def _open(self, path, mode, **_):
        return BucketFile(self, path, mode, BLOCK)


class BucketFile(fsspec.spec.AbstractBufferedFile):
    def _fetch_range(self, start, end):
        return self.fs.stored[start:end]


@pytest.mark.parametrize("version_aware", [True, False])
def test_google_cloud_storage_goes_by_the_generation(tmp_path, version_aware):
    make(tmp_path / "a.h5", chunks=(10, 50, 50))
    make(tmp_path / "b.h5", -VALUES, chunks=(10, 50, 50))
    bucket = Bucket()
    bucket.version_aware = version_aware
    bucket.stored, bucket.versions = (
        (tmp_path / "a.h5").read_bytes(),
        {"generation": 1, "etag": "a"},
    )
    with h5py.File(bucket.open("a.h5"), rdcc_nbytes=0) as file:
        bucket.versions = {"generation": 1, "etag": "other metadata"}
        assert_same(fastchunk.read(dataset := file["v"], strict=True), VALUES)
        bucket.stored, bucket.versions = (
            (tmp_path / "b.h5").read_bytes(),
            {"generation": 2, "etag": "b"},
        )
        with pytest.raises(OSError, match="has been replaced"):
            fastchunk.read(dataset)


@pytest.mark.parametrize("given_to", ["the file system", "the file"])
def test_headers_are_sent_with_every_request(tmp_path, server, given_to):
    make(tmp_path / "a.h5", chunks=(1, 50, 50))
    server.required_headers = headers = {"Authorization": "Bearer made-up"}
    if given_to == "the file":
        stream = fsspec.filesystem("http").open(
            f"{server.url}/a.h5", block_size=BLOCK, headers=headers
        )
    else:
        stream = fsspec.open(f"{server.url}/a.h5", block_size=BLOCK, headers=headers).open()
    with h5py.File(stream) as file:
        assert_same(fastchunk.read(file["v"], strict=True), VALUES)


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_takes_only_four_requests_at_once(tmp_path, server, status):
    make(tmp_path / "a.h5", chunks=(1, 50, 50))
    server.most_at_once, server.status_of_busy = 4, status
    server.before_reply = lambda *_: time.sleep(0.02)
    with opened(server) as file:
        assert_same(fastchunk.read(file["v"], strict=True), VALUES)


@pytest.mark.parametrize("retry_after", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_server_that_asks_for_too_long_a_pause(server, dataset, retry_after):
    server.most_at_once, server.retry_after = 0, retry_after
    server.requests.clear()
    with pytest.raises(OSError, match="429"):
        fastchunk.read(dataset)
    assert len(server.requests) == 1


def test_a_small_file_on_a_server_that_knows_no_ranges(tmp_path, server):
    make(tmp_path / "a.h5", VALUES[:10], chunks=(1, 50, 50), compression=1)
    server.honours_ranges = False
    with opened(server) as file:
        assert_same(fastchunk.read(file["v"], strict=True), VALUES[:10])


def test_from_a_coroutine_as_in_a_notebook(dataset):
    async def read():
        await asyncio.sleep(0)
        values = fastchunk.read(dataset)
        await asyncio.sleep(0)
        return values

    assert_same(asyncio.run(read()), VALUES)


REMOTE = """
import atexit, faulthandler, gc, os, sys, threading, fsspec, h5py, numpy as np, fastchunk
from fsspec.implementations.http import HTTPFileSystem
faulthandler.dump_traceback_later(60, exit=True)
expected = h5py.File("a.h5")["v"][...]
file = h5py.File(fsspec.open(sys.argv[1], block_size=2**20, cache_type="blockcache").open())
dataset = file["v"]
atexit.register(file.close)  # HDF5 crashes if it must close a file object after Python has ended.

def before_each_request(action):
    encode_url = HTTPFileSystem.encode_url
    HTTPFileSystem.encode_url = lambda *arguments: (action(), encode_url(*arguments))[1]
"""


@pytest.mark.parametrize("chunks", [None, (10, 50, 50), (1, 50, 50)])
def test_fsspecs_thread_may_free_objects_of_h5py(tmp_path, server, chunks):
    """Freeing one takes h5py's lock, so no read may hold that lock and wait for fsspec's thread."""
    make(tmp_path / "a.h5", chunks=chunks)
    code = """
    array = fastchunk.open(dataset, cache=0, strict=True)
    garbage = [h5py.h5s.create_simple((1,)) for _ in range(2000)]
    before_each_request(lambda: threading.current_thread().name == "fsspecIO" and garbage.pop())
    for key in np.s_[100, 0], np.s_[200, 0], np.s_[...], np.s_[150, 0]:
        assert (array[key] == expected[key]).all()
    with h5py._objects.phil:  # as within `visititems`
        assert (array[...] == expected).all()
    print(len(garbage) < 2000)
    """
    assert run_program(code, tmp_path, f"{server.url}/a.h5", prelude=REMOTE) == "True"


def test_the_garbage_collector_is_never_touched(tmp_path, server):
    make(tmp_path / "a.h5", chunks=(1, 50, 50))
    code = """
    was_enabled = []
    before_each_request(lambda: (was_enabled.append(gc.isenabled()), gc.disable()))
    fastchunk.read(dataset, 200)
    print(was_enabled[0], gc.isenabled())
    """
    assert run_program(code, tmp_path, f"{server.url}/a.h5", prelude=REMOTE) == "True False"


@without_sanitizers
def test_a_forked_child_reads_its_parents_file(tmp_path, server):
    make(tmp_path / "a.h5", chunks=(1, 50, 50))
    code = """
    import signal
    fastchunk.read(dataset, 0)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        print((fastchunk.read(dataset) == expected).all(), flush=True)
        try:
            with fastchunk.h5py.enable():
                dataset[expected == 5]
        except OSError as error:
            print("open it again" in str(error), flush=True)
        os._exit(0)
    print(os.waitpid(child, 0)[1], (fastchunk.read(dataset) == expected).all())
    """
    printed = run_program(code, tmp_path, f"{server.url}/a.h5", prelude=REMOTE)
    assert printed.split() == ["True", "True", "0", "True"]
