"""Writers of one blob take turns, however they reach it, and no other writers wait."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from support.pipeline import piped
from support.programs import run_program
from support.routes import ROUTES, opened_by
from zarr.storage import MemoryStore, WrapperStore

import fastchunk
from fastchunk._storage.zarr_internals import event_loop


@pytest.mark.parametrize("route", ROUTES)
def test_threads_that_reach_one_chunk_by_two_routes(tmp_path, route):
    values = np.arange(1, 101).repeat(500).reshape(100, 500)
    options = {"shape": values.shape, "chunks": values.shape, "dtype": "i8", "zarr_format": 2}
    plain = zarr.create_array(tmp_path / "group", name="0", **options)
    first, second = (opened_by(way, tmp_path / "group/0") for way in ("wrapped parent", route))

    def write_rows(array, start):
        for row in range(start, 100, 3):
            fastchunk.write(array, values[row], row, strict=True)

    def assign_rows(array, start):
        for row in range(start, 100, 3):
            array[row] = values[row]

    with ThreadPoolExecutor(3) as pool:
        writers = [(write_rows, first, 0), (write_rows, second, 1), (assign_rows, piped(second), 2)]
        for done in [pool.submit(*writer) for writer in writers]:
            done.result()
    assert (plain[...] == values).all()


def test_a_shard_that_another_writers_store_overwrites_in_place(tmp_path):
    values = np.arange(64 * 64).reshape(64, 64)
    plain = zarr.create_array(tmp_path / "a", data=values, chunks=(16, 16), shards=(32, 32))
    arrays = plain, opened_by("fsspec", tmp_path / "a")

    def write(nth):
        fastchunk.write(arrays[nth], values[nth::2], np.s_[nth::2], strict=True)

    with ThreadPoolExecutor(2) as pool:
        for _ in range(60):
            values += 1
            list(pool.map(write, (0, 1)))
            assert (fastchunk.read(plain) == values).all()


def test_a_partial_write_does_not_undo_a_whole_one():
    fetched, overwritten = threading.Event(), threading.Event()

    class Pausing(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            found = await super().get(key, prototype, byte_range)
            if key == "c/0":
                fetched.set()
                await asyncio.to_thread(overwritten.wait, 0.3)  # The lock makes this time out.
            return found

    plain = zarr.create_array({}, data=np.ones(4, "i4"))
    with ThreadPoolExecutor(1) as pool:
        partial = pool.submit(fastchunk.write, zarr.open_array(Pausing(plain.store)), 2, 0)
        assert fetched.wait(30)
        fastchunk.write(plain, 3)
        overwritten.set()
        partial.result()
    assert plain[1:].tolist() == [3, 3, 3]


@pytest.mark.parametrize("in_one_store", [True, False])
def test_writes_to_40_arrays_are_all_under_way_at_once(in_one_store):
    everyone = asyncio.Barrier(40)

    class Meeting(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            if key.endswith("c/0"):
                try:
                    await asyncio.wait_for(everyone.wait(), 20)
                except TimeoutError:
                    await everyone.abort()  # The other writers then fail at once.
                    raise
            return await super().get(key, prototype, byte_range)

    shared = Meeting(MemoryStore())
    places = [(shared, str(n)) if in_one_store else (Meeting(MemoryStore()), "") for n in range(40)]
    arrays = [zarr.create_array(store, name=name, shape=(4,), dtype="i4") for store, name in places]
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(lambda array: fastchunk.write(array, 7, 1, strict=True), arrays))
        assert list(pool.map(lambda array: array[:].tolist(), arrays)) == [[0, 7, 0, 0]] * 40


SIGNALLING = """
import asyncio, signal, threading
import numpy as np, zarr, fastchunk
from zarr.storage import LocalStore, WrapperStore

signal.alarm(30)
handled = threading.Event()

async def interrupt(number):
    if not handled.is_set():
        signal.pthread_kill(threading.main_thread().ident, number)
        await asyncio.to_thread(handled.wait)
"""


@pytest.mark.parametrize("inner", ["array", "plain"])
def test_a_signal_handler_that_writes_to_the_locked_chunk(tmp_path, inner):
    program = f"""
        class Signalling(WrapperStore):
            async def get(self, key, prototype, byte_range=None):
                if key == "c/0":
                    await interrupt(signal.SIGUSR1)
                return await super().get(key, prototype, byte_range)

        def handler(*_):
            handled.set()
            fastchunk.write({inner}, 2, 1, strict=True)

        plain = zarr.create_array("a", shape=(3,), dtype="i4")
        array = zarr.open_array(Signalling(LocalStore("a")))
        signal.signal(signal.SIGUSR1, handler)
        fastchunk.write(array, 1, 0, strict=True)
        print(plain[:].tolist())
    """
    assert run_program(program, tmp_path, prelude=SIGNALLING) == "[1, 2, 0]"


def test_ctrl_c_is_raised_only_once_the_store_has_finished(tmp_path):
    program = """
        class Signalling(WrapperStore):
            async def set(self, key, value):
                await interrupt(signal.SIGINT)
                await asyncio.sleep(0.05)
                await super().set(key, value)

        def handler(*_):
            handled.set()
            raise KeyboardInterrupt

        plain = zarr.create_array({}, shape=(3,), dtype="i4")
        signal.signal(signal.SIGINT, handler)
        try:
            fastchunk.write(zarr.open_array(Signalling(plain.store)), 1, 0, strict=True)
        except KeyboardInterrupt:
            print(plain[:].tolist(), end=" ")
        fastchunk.write(plain, 2, 1, strict=True)
        print(plain[:].tolist())
    """
    assert run_program(program, tmp_path, prelude=SIGNALLING) == "[1, 0, 0] [1, 2, 0]"


@pytest.mark.parametrize("has_started", [False, True])
def test_ctrl_c_while_a_write_is_being_handed_to_the_event_loop(monkeypatch, has_started):
    storing = threading.Event()

    class Slow(WrapperStore):
        async def set(self, key, value):
            storing.set()
            await asyncio.sleep(0.05)
            await super().set(key, value)

    class Interrupted:
        is_first = True

        def call_soon_threadsafe(self, callback):
            is_first, self.is_first = self.is_first, False
            if has_started or not is_first:
                event_loop().call_soon_threadsafe(callback)
            if is_first:
                assert not has_started or storing.wait(30)
                raise KeyboardInterrupt

    plain = zarr.create_array({}, shape=(3,), dtype="i4")
    monkeypatch.setattr("fastchunk._storage.stores.event_loop", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        fastchunk.write(zarr.open_array(Slow(plain.store)), 1, 0, strict=True)
    assert plain[:].tolist() == [int(has_started), 0, 0]
