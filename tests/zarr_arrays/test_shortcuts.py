"""A shortcut past zarr gives what zarr would, whatever was overridden or changes meanwhile."""

import asyncio
import contextvars
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.pipeline import piped, readers
from support.programs import on_linux
from zarr.codecs import BytesCodec
from zarr.storage import LocalStore, MemoryStore, WrapperStore

import fastchunk
import fastchunk.zarr

VALUES = np.arange(16 * 24, dtype="i4").reshape(16, 24)
SHARDED = {"chunks": (2, 3), "shards": (16, 24)}


def two_versions(folder):
    """Of one shard, with inner chunks in different places."""
    array = zarr.create_array(folder, shape=VALUES.shape, dtype="i4", compressors=None, **SHARDED)
    versions = [VALUES + 1, -VALUES - 1]
    versions[1][:4] = 0  # those inner chunks are left out, so the others move
    stored = []
    for values in versions:
        array[...] = values
        stored.append((folder / "c/0/0").read_bytes())
    return array, versions, stored


@readers
def test_a_shard_that_is_replaced_during_reads(tmp_path, read):
    array, versions, stored = two_versions(tmp_path)
    done = threading.Event()

    def replace():
        while not done.is_set():
            for data in stored:
                (tmp_path / "next").write_bytes(data)
                with suppress(PermissionError):  # Windows refuses while a read has the file open.
                    os.replace(tmp_path / "next", tmp_path / "c/0/0")

    (writer := threading.Thread(target=replace)).start()
    try:
        for _ in range(400):
            found = read(array, np.s_[6:12])
            assert any(np.array_equal(found, values[6:12]) for values in versions)
    finally:
        done.set()
        writer.join()


@readers
def test_a_shard_that_is_gone_after_its_index_was_read(tmp_path, read):
    _, versions, stored = two_versions(tmp_path)
    requests = []

    class Vanishing(LocalStore):
        async def get(self, key, prototype=None, byte_range=None):
            requests.extend([key] * (key == "c/0/0"))
            if len(requests) == 2:
                (tmp_path / key).write_bytes(stored[0])
                return None
            return await super().get(key, prototype, byte_range)

    assert_same(read(zarr.open_array(Vanishing(tmp_path)), np.s_[:6, :3]), versions[0][:6, :3])


def scrambled(buffer):
    return buffer and type(buffer).from_bytes((buffer.as_numpy_array() ^ 0x55).tobytes())


class Scrambling(WrapperStore):
    async def get(self, key, prototype, byte_range=None):
        return scrambled(await super().get(key, prototype, byte_range))

    async def set(self, key, value):
        await super().set(key, scrambled(value))

    async def set_if_not_exists(self, key, value):
        await super().set_if_not_exists(key, scrambled(value))


@readers
@pytest.mark.parametrize("selection", [np.s_[:, :], np.s_[3, 4:9]])
def test_a_wrapper_that_overrides_only_get(read, selection):
    array = zarr.create_array(Scrambling(MemoryStore()), data=VALUES, compressors=None, **SHARDED)
    assert_same(read(array, selection), VALUES[selection])


def test_what_falls_back_does_not_pass_by_a_wrapper_either():
    options = {"zarr_format": 2, "compressors": numcodecs.BZ2(), "chunks": (4, 6)}
    array = zarr.create_array(Scrambling(MemoryStore()), data=VALUES, **options)
    piped(array)[:5] = 7
    assert_same(piped(array)[...], np.where(VALUES < 5 * 24, 7, VALUES))
    assert_same(array[:5], np.full((5, 24), 7, "i4"))


@readers
@pytest.mark.parametrize("on_class", [False, True])
@pytest.mark.parametrize("kind", [LocalStore, MemoryStore])
def test_a_patched_store(tmp_path, monkeypatch, read, kind, on_class):
    store = LocalStore(tmp_path) if kind is LocalStore else MemoryStore()
    array = zarr.create_array(store, data=VALUES, chunks=(8, 24))
    usual = kind.get

    def get(self, key, *arguments, **options):
        return usual(self, key.replace("c/1", "c/0"), *arguments, **options)

    monkeypatch.setattr(*((kind, "get", get) if on_class else (store, "get", get.__get__(store))))
    assert_same(read(array), np.tile(VALUES[:8], (2, 1)))


def test_a_subclass_of_the_array():
    class Doubling(zarr.Array):
        def __getitem__(self, selection):
            return 2 * super().__getitem__(selection)

    array = Doubling(zarr.create_array({}, data=VALUES, chunks=(4, 6)).async_array)
    assert_same(fastchunk.read(array, ([5, 1], [7, 0])), 2 * VALUES[np.ix_([5, 1], [7, 0])])
    assert "overrides" in fastchunk.explain(array).reason


@readers
@pytest.mark.parametrize("selection", [np.s_[:, :], np.s_[3, 4:9]])
def test_a_store_sees_the_callers_context_and_keywords(read, selection):
    user = contextvars.ContextVar("user", default=None)
    seen = set()

    class Watching(WrapperStore):
        async def get(self, key, prototype, *, byte_range=None):
            seen.add(user.get())
            return await super().get(key, prototype, byte_range)

    array = zarr.open_array(Watching(zarr.create_array({}, data=VALUES, **SHARDED).store))
    seen.clear()
    user.set("me")
    assert_same(read(array, selection), VALUES[selection])
    assert seen == {"me"}


def test_waiting_for_a_store_holds_no_thread():
    waiting = []

    async def main():
        release = asyncio.Event()

        class Stalled(WrapperStore):
            async def get(self, key, prototype, byte_range=None):
                if key.startswith("c/"):
                    waiting.append(key)
                    await release.wait()
                return await super().get(key, prototype, byte_range)

        slow, quick = (
            piped(zarr.open_array(kind(store))).async_array for kind in (Stalled, WrapperStore)
        )
        reads = asyncio.gather(*(slow.getitem((0, 0)) for _ in range(200)))
        try:
            async with asyncio.timeout(20):
                while len(waiting) < 200:
                    await asyncio.sleep(0.01)
                assert_same(await quick.getitem(...), VALUES)
        finally:
            release.set()
        assert await reads == [0] * 200

    store = zarr.create_array({}, data=VALUES, chunks=(4, 6)).store
    asyncio.run(main())


@readers
def test_most_of_a_shard_is_one_plain_request(tmp_path, server, remote, read):
    zarr.create_array(tmp_path, data=VALUES, chunks=(2, 3), shards=(12, 48))
    server.honours_ranges = False
    assert_same(read(zarr.open_array(remote, mode="r")), VALUES)
    asked = sorted(request for request in server.requests if request[0].startswith("/c/"))
    assert asked == [("/c/0/0", None), ("/c/1/0", None)]


@on_linux
def test_a_chunk_under_a_lease_is_waited_for(tmp_path):
    array = zarr.create_array(tmp_path, data=VALUES, chunks=VALUES.shape)
    holder = """
import fcntl, signal, sys, time
signal.signal(signal.SIGIO, lambda *_: (time.sleep(0.1), sys.exit()))
fcntl.fcntl(file := open(sys.argv[1], "r+b"), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
time.sleep(20)
"""
    command = [sys.executable, "-c", holder, tmp_path / "c/0/0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            pytest.skip("this file system grants no leases")
        assert_same(fastchunk.read(array, strict=True), VALUES)


@pytest.mark.skipif(
    "max_decompressed_nbytes" not in zarr.config.get("codec_pipeline"), reason="needs zarr 3.5"
)
def test_zarrs_limit_on_the_decompressed_size():
    array = zarr.create_array({}, data=VALUES, chunks=(8, 24))
    ours = zarr.create_array({}, data=VALUES, compressors=fastchunk.zarr.BloscCodec())
    with zarr.config.set({"codec_pipeline.max_decompressed_nbytes": 100}):
        for read in (lambda: fastchunk.read(array), lambda: piped(array)[...], lambda: ours[...]):
            with pytest.raises(Exception, match="max_decompressed_nbytes"):
                read()
    with zarr.config.set({"codec_pipeline.max_decompressed_nbytes": 8 * 24 * 4}):
        assert_same(fastchunk.read(array, strict=True), VALUES)


def test_a_setting_that_nczarr_writes_as_a_string(tmp_path):
    zarr.create_array(tmp_path, data=VALUES, zarr_format=2, filters=[numcodecs.Shuffle(4)])
    metadata = json.loads((tmp_path / ".zarray").read_text())
    metadata["filters"][0]["elementsize"] = "4"
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    array = zarr.open_array(tmp_path)
    assert "settings" in fastchunk.explain(array).reason
    assert outcome(lambda: fastchunk.read(array)) == outcome(lambda: array[...])


def outcome(read):
    try:
        return read().tolist()
    except Exception as error:
        return type(error)


def test_records_in_big_endian_bytes():
    values = np.array([(1, 2.5), (3, 4.5)], [("a", "<i2"), ("b", "<f4")])
    array = zarr.create_array({}, data=values, serializer=BytesCodec(endian="big"))
    assert fastchunk.read(array).tolist() == piped(array)[...].tolist() == array[...].tolist()


def test_explain_promises_nothing_of_a_store_that_does_its_own_work():
    array = zarr.create_array(Scrambling(MemoryStore()), data=VALUES)
    assert "sets the pace" in fastchunk.explain(array).reason
    assert "sets the pace" not in fastchunk.explain(zarr.create_array({}, data=VALUES)).reason


def test_a_fallback_is_logged_once_for_each_array_and_reason(tmp_path, caplog):
    options = {"zarr_format": 2, "compressors": numcodecs.BZ2(), "chunks": (4, 6)}
    arrays = [zarr.create_array(tmp_path, name=name, data=VALUES, **options) for name in "ab"]
    native = zarr.create_array({}, data=VALUES)
    with caplog.at_level("INFO", "fastchunk"):
        for row in (0, 9):
            for array in (*arrays, native):
                fastchunk.read(array, row)
                piped(array)[row]
    assert [(r.name, r.levelname) for r in caplog.records] == [("fastchunk", "INFO")] * 2
    for name, message in zip("ab", caplog.messages, strict=True):
        assert f"{tmp_path.as_posix()}/{name} " in message
        assert "'bz2'" in message
