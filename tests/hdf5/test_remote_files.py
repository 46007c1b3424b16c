"""HDF5 over HTTP: exact ranges, side by side, from one version of the file."""

import threading

import fsspec
import h5py
import numpy as np
import pytest
from support.arrays import assert_same
from support.programs import run_program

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


@pytest.mark.parametrize("chunks", [None, (10, 50, 50), (1, 50, 50)])
def test_fsspecs_thread_may_collect_garbage_of_h5py(tmp_path, server, chunks):
    """Freeing that garbage takes h5py's lock, so no read may hold it and wait for a collection."""
    make(tmp_path / "a.h5", chunks=chunks)
    code = """
    import faulthandler, gc, fsspec, h5py
    faulthandler.dump_traceback_later(60, exit=True)
    stream = fsspec.open(sys.argv[1], block_size=2**20, cache_type="blockcache").open()
    array = fastchunk.open(h5py.File(stream)["v"], cache=0, strict=True)
    expected = h5py.File("a.h5")["v"][...]
    garbage = [h5py.h5s.create_simple((1,)) for _ in range(2000)]
    encode_url = stream.fs.encode_url

    def encode_and_collect(url):
        if threading.current_thread().name == "fsspecIO" and gc.isenabled():
            garbage.pop()
        return encode_url(url)

    stream.fs.encode_url = encode_and_collect
    for key in np.s_[100, 0], np.s_[200, 0], np.s_[...], np.s_[150, 0]:
        assert (array[key] == expected[key]).all() and gc.isenabled()
    gc.disable()
    stream.fs.encode_url = encode_url
    assert (array[50] == expected[50]).all()
    print(gc.isenabled(), len(garbage) < 2000)
    """
    assert run_program(code, tmp_path, f"{server.url}/a.h5") == "False True"


def test_pauses_of_the_collector_that_overlap(tmp_path):
    code = """
    import gc
    from fastchunk._storage.collector import collector_paused
    sys.setswitchinterval(1e-6)
    seen = set()

    def pause_often():
        for _ in range(20_000):
            with collector_paused():
                seen.add(gc.isenabled())

    threads = [threading.Thread(target=pause_often) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with collector_paused():
        if (child := os.fork()) == 0:
            os._exit(gc.isenabled())
    print(seen, gc.isenabled(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1)
    """
    assert run_program(code, tmp_path) == "{False} True True"
