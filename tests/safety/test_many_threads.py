"""What 128 threads share out, and what they may take of descriptors and memory."""

import h5py
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample, tuned
from support.programs import on_linux, run_program, without_sanitizers
from zarr.codecs import BloscCodec, Crc32cCodec

import fastchunk
from fastchunk._plan import batches

VALUES = sample((60, 70, 80), "i4")
BLOSC = BloscCodec(cname="zstd", shuffle="shuffle", blocksize=4096)
FINE = 16384, 131072, 512, 2**40  # This tuning divides even small chunks among threads.


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setenv("FASTCHUNK_NUM_THREADS", "128")


@pytest.mark.parametrize("shards", [None, (60, 80, 80)])
@pytest.mark.parametrize("codecs", [[BLOSC], [BLOSC, Crc32cCodec()]])
def test_boxes_and_points_of_a_few_large_chunks(tmp_path, codecs, shards):
    zarr.create_array(tmp_path, data=VALUES, chunks=(60, 40, 80), shards=shards, compressors=codecs)
    random, array = np.random.default_rng(0), fastchunk.open(tmp_path, strict=True)
    starts, points = random.integers(0, 40, (30, 3)), random.integers(0, 60, (3, 300))
    with tuned(FINE):
        boxes = [VALUES[a : a + 20, b : b + 9, c : c + 33] for a, b, c in starts]
        assert_same(array.boxes(starts, (20, 9, 33), dtype="f8"), np.array(boxes, "f8"))
        assert_same(array.points(points), VALUES[*points])
        assert_same(array[...], VALUES)


def test_a_divided_chunk_is_still_checked(tmp_path):
    zarr.create_array(
        tmp_path, data=VALUES, chunks=(60, 40, 80), compressors=[BLOSC, Crc32cCodec()]
    )
    stored = bytearray((path := tmp_path / "c/0/1/0").read_bytes())
    stored[-20] ^= 1
    path.write_bytes(stored)
    with tuned(FINE), pytest.raises(fastchunk.DecodeError, match=r"c/0/1/0.*checksum"):
        fastchunk.read(tmp_path)


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        VALUES.astype("i8")[::-1],
        np.random.default_rng(0).integers(-(2**31), 2**31, VALUES.shape, "i4"),
    ],
)
def test_a_divided_chunk_is_stored_as_by_one_thread(tmp_path, values):
    stored = []
    for threads in 1, None:
        array = zarr.create_array(
            tmp_path / str(threads),
            shape=VALUES.shape,
            dtype="i4",
            chunks=VALUES.shape,
            compressors=BLOSC,
        )
        with tuned(FINE):
            fastchunk.write(array, values, threads=threads, strict=True)
        assert_same(array[...], values.astype("i4"))
        stored.append((tmp_path / str(threads) / "c/0/0/0").read_bytes())
    assert stored[0] == stored[1]


def test_many_points_are_checked_in_pieces():
    array = fastchunk.open(zarr.create_array({}, data=np.arange(1000)))
    indices = np.random.default_rng(0).integers(-1000, 1000, 700_000)
    assert_same(array.points([indices]), indices % 1000)
    indices[-1] = -1001
    with pytest.raises(IndexError, match="-1001"):
        array.points([indices])


@pytest.mark.parametrize("threads", [1, 3])
def test_hdf5_in_many_batches(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(batches, "_LEAST_BATCH", 4096)
    monkeypatch.setattr(batches, "_BYTES_PER_THREAD", 4096)
    expected = np.full(VALUES.shape, 7, "i4")
    with h5py.File(tmp_path / "a.h5", "w") as file, tuned(FINE):
        dataset = file.create_dataset(
            "v", VALUES.shape, "i4", chunks=(9, 16, 16), compression="gzip", fillvalue=7
        )
        for key in np.s_[3:40, 5:, :50], np.s_[20:, :33]:
            expected[key] = VALUES[key]
            fastchunk.write(dataset, VALUES[key], key, threads=threads, strict=True)
            assert_same(dataset[...], expected)
            assert_same(fastchunk.read(dataset, threads=threads, strict=True), expected)


@on_linux
@without_sanitizers
def test_descriptors_and_memory(tmp_path):
    run_program(
        """
        import resource, zarr
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        values = np.random.default_rng(0).integers(0, 99, (600, 256, 256), "i4")
        array = zarr.create_array(
            "a", shape=values.shape, dtype="i4", chunks=(1, 128, 128), shards=(2, 256, 256),
            compressors=zarr.codecs.BloscCodec(cname="lz4"),
        )
        out, before = np.ones_like(values), status("VmHWM")
        fastchunk.write(array, values, strict=True)
        fastchunk.write(array, values[:, 1:], np.s_[:, 1:], strict=True)
        fastchunk.read(array, out=out, strict=True)
        assert status("Threads") > 16
        assert status("VmHWM") - before < 128 * 8 * 1024
        assert np.array_equal(out, values)
        """,
        tmp_path,
    )
