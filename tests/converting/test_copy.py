"""copy, on random grids, budgets and formats, as the stock libraries read the result."""

import asyncio
import math
import os
from contextlib import ExitStack
from itertools import count

import h5py
import hdf5plugin
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.programs import on_linux, run_program, without_sanitizers
from zarr.storage import MemoryStore, WrapperStore

import fastchunk
from fastchunk import _core
from fastchunk._copy import plan, running
from fastchunk._copy.destinations import ArrayDestination
from fastchunk._copy.plan import Budget, Chunking, plan_copy
from fastchunk._copy.slabs import visits
from fastchunk._plan.boxes import boxes_of

KINDS = "zarr", "zarr v2", "shards", "memory", "bz2", "hdf5", "hdf5 raw", "contiguous"
VALUES = sample((40, 30, 50), "i4")


@pytest.fixture
def new_array(tmp_path):
    def make(kind, shape, dtype, chunks, fill=0):
        path = tmp_path / str(next(numbers))
        if kind in ("hdf5", "hdf5 raw", "contiguous"):
            file = files.enter_context(h5py.File(path, "w"))
            layout = {} if kind == "contiguous" else {"chunks": tuple(map(min, chunks, shape))}
            layout |= {"compression": "gzip"} if kind == "hdf5" else {}
            return file.create_dataset("v", shape, dtype, fillvalue=fill, **layout)
        options = {
            "zarr v2": {"zarr_format": 2, "order": "F"},
            "bz2": {"zarr_format": 2, "compressors": {"id": "bz2"}},
            "shards": {"shards": tuple(2 * n for n in chunks)},
        }.get(kind, {})
        store = {} if kind == "memory" else path
        return zarr.create_array(
            store, shape=shape, dtype=dtype, chunks=chunks, fill_value=fill, **options
        )

    numbers = count()
    with ExitStack() as files:
        yield make


def filled(array, values):
    array[...] = values
    return array


@pytest.fixture
def plans(monkeypatch):
    """Makes scratch storage and slabs cheap enough for tiny arrays, and collects the plans."""

    def plan_copy(*arguments, **options):
        made.append(plan.plan_copy(*arguments, **options))
        return made[-1]

    made = []
    for cost in "_COST_TO_WRITE_SCRATCH", "_COST_OF_SLAB", "_COST_OF_CHUNK":
        monkeypatch.setattr(plan, cost, 0)
    monkeypatch.setattr(running, "plan_copy", plan_copy)
    return made


def test_random_copies(new_array, tmp_path, plans):
    (scratch := tmp_path / "scratch").mkdir()
    for seed in range(100):
        random = np.random.default_rng(seed)
        shape = tuple(
            random.integers(1, [400, 50, 16][(rank := random.integers(1, 4)) - 1], rank).tolist()
        )

        def grid(shape=shape, random=random):
            return tuple(
                int(random.choice([n, -(-n // 9), random.integers(n // 5, n) + 1])) for n in shape
            )

        values = sample(shape, random.choice(["u1", ">i2", "f8"]))
        values[: shape[0] // 3] = 0
        pieces = np.split(
            values, np.unique(random.integers(1, max(shape[0], 2), seed % 3 * (shape[0] > 1)))
        )
        sources = [
            filled(new_array(random.choice(KINDS), p.shape, p.dtype, grid()), p) for p in pieces
        ]
        dtype = random.choice([values.dtype.str, "f8"])
        target = new_array(random.choice(KINDS), shape, dtype, grid(), fill=seed % 2)
        if seed % 5 == 0:
            target[...] = 5
        with pytest.raises(ValueError, match="at least") as refusal:
            fastchunk.copy(sources, target, memory=1)
        least = int(str(refusal.value).split("(")[-1].split()[0])
        fastchunk.copy(
            sources,
            target,
            memory=least * random.choice([1, 2, 30]),
            scratch=scratch,
            threads=random.choice([None, 1, 4]),
        )
        assert_same(target[...], values.astype(dtype))
    assert {one.movers for made in plans for one in made.passes} == {1, 2}
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("dtype", ["i4", ">f8", "c8", "S3", "u1,<f4"])
def test_maps_become_series_through_scratch(new_array, tmp_path, plans, dtype):
    values = np.abs(VALUES % 100).astype(dtype)
    source = filled(new_array("hdf5", values.shape, dtype, (1, 30, 50), None), values)
    target = new_array("hdf5", values.shape, dtype, (40, 3, 5), None)
    fastchunk.copy(source, target, memory=values.nbytes // 6, scratch=tmp_path)
    assert len(plans[0].passes) == 2
    assert_same(target[...], values)
    assert not list(tmp_path.glob("fastchunk*"))


def test_scratch_is_removed_after_an_error(tmp_path, plans):
    source = zarr.create_array(tmp_path / "a", data=VALUES, chunks=(1, 30, 50))
    (tmp_path / "a/c/39/0/0").write_bytes(b"damaged")
    target = zarr.create_array({}, shape=VALUES.shape, dtype="i4", chunks=(40, 3, 5))
    with pytest.raises(fastchunk.DecodeError, match="c/39/0/0"):
        fastchunk.copy(source, target, memory="40 kB", scratch=tmp_path)
    assert len(plans[0].passes) == 2
    assert not list(tmp_path.glob("fastchunk*"))


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_gives_each_unit_one_owner_and_counts_its_reads_right(seed):
    random = np.random.default_rng(seed)
    shape, grid, unit = (tuple(random.integers(1, n, 3).tolist()) for n in (200, 30, 30))
    budget = Budget(int(random.integers(10**6, 10**7)))
    (only,) = plan_copy(
        shape, Chunking(grid, grid, 8), Chunking(unit, unit, 8), budget, False
    ).passes
    assert all(
        n % step == 0 or n == whole for n, step, whole in zip(only.slab, unit, shape, strict=True)
    )
    assert only.movers * math.prod(only.slab) * 8 <= budget.memory
    touched = [
        _core.Selection(box, shape).chunks_touched(grid) for box in boxes_of(shape, only.slab)
    ]
    assert visits(shape, only.slab, grid) == sum(touched)


def test_the_work_for_each_byte_stays_bounded_as_the_array_grows():
    for steps in 250, 2500, 25000:
        maps, series = (1, 720, 1440), (steps, 16, 16)
        made = plan_copy(
            (steps, 720, 1440),
            Chunking(maps, maps, 4, 6),
            Chunking(series, series, 4),
            Budget(2**28, 2),
            True,
        )
        assert sum(one.reads for one in made.passes) < 4


class Counting(WrapperStore):
    async def set(self, key, value):
        self.keys.append(key)
        await super().set(key, value)


def test_each_shard_is_stored_once_and_empty_ones_not_at_all():
    store = Counting(MemoryStore())
    store.keys = []
    target = zarr.create_array(
        store, shape=VALUES.shape, dtype="i4", chunks=(7, 5, 5), shards=(14, 10, 25)
    )
    values = VALUES.copy()
    values[:14] = 0
    store.keys.clear()
    fastchunk.copy(zarr.create_array({}, data=values, chunks=(3, 11, 13)), target, memory="80kB")
    assert len(store.keys) == len(set(store.keys)) == 2 * 3 * 2
    assert_same(target[...], values)


def test_empty_chunks_of_hdf5_are_not_stored(new_array):
    source = new_array("zarr", VALUES.shape, "i4", (7, 7, 7), fill=3)
    source[:5] = VALUES[:5]
    fastchunk.copy(source, target := new_array("hdf5", VALUES.shape, "i4", (5, 30, 25), fill=3))
    assert target.id.get_num_chunks() == 2
    assert_same(target[...], source[...])


@pytest.mark.parametrize("kind", ["zarr", "zarr v2", "shards", "memory", "hdf5"])
def test_chunks_that_match_are_not_encoded_again(new_array, monkeypatch, kind):
    pieces = VALUES[:20], VALUES[20:]
    sources = [new_array(kind, piece.shape, "i4", (5, 5, 25)) for piece in pieces]
    sources[0][...], sources[1][10:] = pieces[0], pieces[1][10:]
    target = new_array(kind, VALUES.shape, "i4", (5, 5, 25))
    if kind != "hdf5":
        target[...] = 1
    monkeypatch.setattr(ArrayDestination, "write", None)
    fastchunk.copy(sources, target)
    assert_same(target[...], np.concatenate([source[...] for source in sources]))


def test_chunks_that_match_but_for_the_fill_value_or_their_place(new_array):
    source = new_array("zarr", (12,), "i4", (5,), fill=3)
    source[:5] = 1
    fastchunk.copy(source, target := new_array("zarr", (12,), "i4", (5,)))
    assert_same(target[...], source[...])
    fastchunk.copy([source, source], target := new_array("zarr", (24,), "i4", (5,), fill=3))
    assert_same(target[...], np.tile(source[...], 2))


def test_scalars_strings_nothing_and_mixed_dtypes(new_array):
    for values in np.array(3.5), np.zeros((0, 4)), np.array(["a", "", "\u00e9t\u00e9"], "T"):
        target = zarr.create_array({}, shape=values.shape, dtype=values.dtype)
        fastchunk.copy(zarr.create_array({}, data=values), target)
        np.testing.assert_array_equal(target[...], values)
    sources = [zarr.create_array({}, data=np.array(one)) for one in ([2**62 + 1], [1.5])]
    fastchunk.copy(sources, target := new_array("zarr", (2,), "i8", (2,)))
    assert target[...].tolist() == [2**62 + 1, 1]


def test_mistakes_are_refused_before_any_write(tmp_path):
    source = zarr.create_array({}, data=VALUES)
    target = zarr.create_array(tmp_path, shape=VALUES.shape, dtype="i4")
    for error, cause, arguments, options in [
        (ValueError, "shape", ([source, source], target), {}),
        (ValueError, "read-only", (source, zarr.open_array(tmp_path, mode="r")), {}),
        (TypeError, "convert", (source, tmp_path), {}),
        (ValueError, "2GB", (source, target), {"memory": "much"}),
        (OSError, "scratch", (source, target), {"scratch": tmp_path / "none"}),
    ]:
        with pytest.raises(error, match=cause):
            fastchunk.copy(*arguments, **options)
    assert target.nchunks_initialized == 0


@on_linux
@without_sanitizers
@pytest.mark.parametrize("shards", [None, (200, 100, 100)])
def test_the_budget_holds(tmp_path, shards):
    values = np.random.default_rng(0).integers(0, 2**20, (200, 500, 500), "i4")
    layout = {
        "shape": values.shape,
        "dtype": "i4",
        "compressors": zarr.codecs.BloscCodec(cname="lz4"),
    }
    fastchunk.write(zarr.create_array(tmp_path / "maps", chunks=(1, 500, 500), **layout), values)
    target = zarr.create_array(tmp_path / "series", chunks=(200, 20, 20), shards=shards, **layout)
    program = """
        import zarr
        target, before = zarr.open_array("series"), status("VmRSS")
        fastchunk.copy("maps", target, memory="48 MiB")
        print(status("VmHWM") - before)
    """
    assert int(run_program(program, tmp_path)) < 48 * 1024
    assert_same(target[...], values)


def test_an_undecoded_copy_keeps_to_zarrs_limit_on_requests():
    under_way, counts = set(), []

    class Counting(WrapperStore):
        async def counted(self, request):
            under_way.add(request)
            counts.append(len(under_way))
            await asyncio.sleep(0.001)
            under_way.remove(request)
            return await request

        async def get(self, *arguments, **options):
            return await self.counted(super().get(*arguments, **options))

        async def set(self, *arguments):
            return await self.counted(super().set(*arguments))

    source = zarr.create_array(Counting(MemoryStore()), data=VALUES, chunks=(10, 10, 10))
    target = zarr.from_array(Counting(MemoryStore()), data=source, write_data=False)
    counts.clear()
    with zarr.config.set({"async.concurrency": 2}):
        fastchunk.copy(source, target, threads=1)
    assert max(counts) == 2
    assert_same(target[...], VALUES)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot interrupt a wait for a lock")
def test_ctrl_c_waits_for_the_slab_that_another_thread_is_moving(tmp_path):
    program = """
        import signal
        from types import SimpleNamespace
        from fastchunk._copy.moving import move_here
        has_begun, moved = threading.Event(), []

        def move(boxes, report):
            if threading.current_thread() is threading.main_thread():
                return has_begun.wait()
            for box in boxes:
                has_begun.set()
                time.sleep(0.2)
                press_ctrl_c()
                time.sleep(0.5)
                moved.append(box)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        plan = SimpleNamespace(movers=2)
        try:
            move_here(SimpleNamespace(move=move, plan=plan), "ab", int)
        except KeyboardInterrupt:
            print(moved)
    """
    assert run_program(program, tmp_path) == "['a']"


def test_a_negative_limit_on_requests_loses_nothing():
    source = zarr.create_array({}, data=VALUES, chunks=(10, 10, 10))
    target = zarr.from_array({}, data=source, write_data=False)
    with zarr.config.set({"async.concurrency": -1}):
        fastchunk.copy(source, target)
    assert_same(target[...], VALUES)


@pytest.mark.parametrize("call", ["mkdir", "unlink"])
def test_ctrl_c_as_scratch_is_made_or_removed(tmp_path, plans, monkeypatch, call):
    source = zarr.create_array({}, data=VALUES, chunks=(1, 30, 50))
    target = zarr.create_array({}, shape=VALUES.shape, dtype="i4", chunks=(40, 3, 5))
    usual = getattr(os, call)

    def interrupted(*arguments, **options):
        usual(*arguments, **options)
        monkeypatch.setattr(os, call, usual)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        fastchunk.copy(source, target, memory="40 kB", scratch=tmp_path)
    assert len(plans[0].passes) == 2
    assert not list(tmp_path.iterdir())


def test_chunks_that_match_are_checked_before_they_are_copied(tmp_path):
    layout = {"chunks": (10, 10, 10), "compressors": zarr.codecs.Crc32cCodec()}
    source = zarr.create_array(tmp_path, data=VALUES, **layout)
    (chunk := tmp_path / "c/1/1/1").write_bytes(b"\xff" + chunk.read_bytes()[1:-1] + b"\xff")
    with pytest.raises(fastchunk.DecodeError, match="c/1/1/1"):
        fastchunk.copy(source, zarr.from_array({}, data=source, write_data=False))


@pytest.mark.parametrize("shards", [None, (10,)])
def test_values_beyond_a_shrunk_edge_are_not_copied(shards):
    source = zarr.create_array({}, data=np.arange(1, 21), chunks=(5,), shards=shards)
    source.resize((12,))
    fastchunk.copy(source, target := zarr.from_array({}, data=source, write_data=False))
    target.resize((20,))
    assert target[...].tolist() == [*range(1, 13), *[0] * 8]


def test_zstd_without_a_stated_size_is_encoded_anew_for_hdf5(tmp_path):
    values = np.arange(100, dtype="u1")
    # A frame of one raw block, whose header gives a window and no size.
    frame = bytes.fromhex("28b52ffd0000") + (100 << 3 | 1).to_bytes(3, "little") + values.tobytes()
    source = zarr.create_array(
        tmp_path / "a", data=values, compressors=zarr.codecs.ZstdCodec(level=3)
    )
    (tmp_path / "a/c/0").write_bytes(frame)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        target = file.create_dataset("v", (100,), "u1", chunks=(100,), **hdf5plugin.Zstd(3))
        fastchunk.copy(source, target)
        assert target.id.read_direct_chunk((0,))[1] != frame
        assert_same(target[...], values)


def test_numpy_arrays_and_memory_maps(tmp_path, new_array):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f8", (80, 30, 50))
    target = new_array("hdf5", mapped.shape, "i4", (80, 7, 7))
    fastchunk.copy([VALUES[::-1], np.asfortranarray(VALUES)], target, memory="300kB")
    fastchunk.copy(target, mapped, memory="300kB")
    assert_same(np.asarray(mapped), np.concatenate([VALUES[::-1], VALUES]).astype("f8"))
    fastchunk.copy(mapped, again := new_array("shards", mapped.shape, "f8", (9, 9, 9)))
    assert_same(again[...], np.asarray(mapped))
    with pytest.raises(ValueError, match="share memory"):
        fastchunk.copy(mapped[::-1], mapped)
