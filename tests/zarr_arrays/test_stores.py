"""Stores other than a local folder, down to a real HTTP server."""

import asyncio
import re
import threading

import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.pipeline import piped, readers
from zarr.storage import LocalStore, MemoryStore, WrapperStore, ZipStore

import fastchunk
from fastchunk._core import Reading
from fastchunk._storage import remote_reads

VALUES = sample((64, 96), "u2", 3)
layouts = pytest.mark.parametrize("shards", [None, (32, 48)])


def create(store, shards=None):
    options = {"config": {"write_empty_chunks": True}, "chunks": (8, 12), "shards": shards}
    return zarr.create_array(store, data=VALUES, **options)


@readers
@layouts
def test_over_http_only_not_found_becomes_the_fill_value(tmp_path, server, remote, read, shards):
    local = create(tmp_path, shards)
    array = zarr.open_array(remote, mode="r")
    assert_same(read(array), VALUES)
    (tmp_path / "c/1/0").unlink()
    assert_same(read(array), local[...])
    for status in (403, 500):
        server.statuses["/c/1/1"] = status
        with pytest.raises(Exception, match=str(status)):
            read(array)


def test_a_url_as_the_source(tmp_path, server):
    create(tmp_path)
    assert_same(fastchunk.read(server.url, np.s_[3:20], strict=True), VALUES[3:20])


@readers
def test_only_the_needed_ranges_of_a_shard_are_fetched(tmp_path, server, read, monkeypatch):
    create(tmp_path, (32, 48))
    array = zarr.open_array(server.url, mode="r")

    def requests_for(selection):
        server.requests.clear()
        assert_same(read(array, selection), VALUES[selection])
        spans = [span for path, span in server.requests if path.startswith("/c/")]
        return [span for span in spans if span != f"bytes=-{16 * 16 + 4}"]  # That is the index.

    (inner,) = requests_for(np.s_[:8, :12])
    first, last = map(int, re.findall(r"\d+", inner))
    assert last - first < 8 * 12 * 2 + 32
    assert len(requests_for(np.s_[:16, :48])) == 1
    assert len(requests_for(np.s_[:32:24, :48:36])) == 1
    monkeypatch.setattr(remote_reads, "merging_limits", lambda _: (0, 2**20))
    assert len(requests_for(np.s_[:32:24, :48:36])) == 4


@readers
def test_a_server_that_ignores_ranges_is_not_believed(tmp_path, server, read):
    create(tmp_path, (32, 48))
    server.honours_ranges = False
    with pytest.raises(fastchunk.DecodeError, match="the store gave"):
        read(zarr.open_array(server.url, mode="r"), np.s_[:8])


@readers
@layouts
def test_a_zip_file(tmp_path, read, shards):
    with ZipStore(tmp_path / "array.zip", mode="w") as store:
        create(store, shards)
    with ZipStore(tmp_path / "array.zip", mode="r") as store:
        assert_same(read(zarr.open_array(store, mode="r")), VALUES)


@readers
def test_a_subclass_of_the_local_store_is_asked(tmp_path, read):
    class Redirecting(LocalStore):
        async def get(self, key, prototype=None, byte_range=None):
            return await super().get(re.sub(r"c/.*", "c/0/0", key), prototype, byte_range)

    create(tmp_path)
    assert_same(read(zarr.open_array(Redirecting(tmp_path))), np.tile(VALUES[:8, :12], (8, 8)))


@readers
def test_fetching_overlaps_decoding_within_its_bound(read, monkeypatch):
    fetched, decoded, ahead = [], [], []

    class Counting(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            if key.startswith("c/"):
                fetched.append(key)
                ahead.append(len(fetched) - len(decoded))
            return await super().get(key, prototype, byte_range)

    def decode(reading, table, real=Reading.decode):
        real(reading, table)
        decoded.extend(table.extents)

    array = zarr.open_array(Counting(create(MemoryStore()).store))
    monkeypatch.setattr(Reading, "decode", decode)
    monkeypatch.setattr(remote_reads, "BYTES_IN_FLIGHT", 6 * 8 * 12 * 2)
    assert_same(read(array), VALUES)
    assert (len(fetched), len(decoded), max(ahead)) == (64, 64, 6)


def test_the_event_loop_runs_during_a_read_and_cancelling_waits_for_it(tmp_path, monkeypatch):
    array = piped(create(tmp_path)).async_array
    started, resume, finished = threading.Event(), threading.Event(), threading.Event()

    def held_up(*_, **__):
        started.set()
        resume.wait(30)
        finished.set()

    monkeypatch.setattr(Reading, "decode", held_up)

    async def cancel_a_read():
        reading = asyncio.ensure_future(array.getitem(...))
        await asyncio.to_thread(started.wait)
        reading.cancel()
        await asyncio.sleep(0.05)
        assert not reading.done()
        assert not finished.is_set()
        resume.set()
        with pytest.raises(asyncio.CancelledError):
            await reading
        assert finished.is_set()

    asyncio.run(cancel_a_read())
