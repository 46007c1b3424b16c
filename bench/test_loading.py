"""Scattered, repeated and small reads, as for training and viewing."""

from functools import cache

import h5py
import hdf5plugin
import numpy as np
import tensorstore
import zarr
from contenders import in_tensorstore, in_turns, reader, with_pipeline
from workloads import FIELD, WORKLOADS, field, stored, values_of

import fastchunk

CACHE = 2**29
PEERS = ["fastchunk", "tensorstore", "zarrista", "z5py"]


def batched(store, places):
    with tensorstore.Batch() as batch:
        reads = [store[place].read(batch=batch) for place in places]
    return [read.result() for read in reads]


@cache
def in_hdf5(folder, name):
    work, path = WORKLOADS[name], folder / f"{name}.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=work.values, chunks=work.chunk_shape, **hdf5plugin.Blosc())
    return path


@in_turns(["volume_blosc", "volume_sharded"], PEERS)
def test_patches(measure, folder, case, contender, turn):
    values, path, box = WORKLOADS[case].values, stored(folder, case), (48, 48, 48)
    starts = np.random.default_rng(0).integers(0, np.subtract(values.shape, box), (64, 3))
    places = [tuple(map(slice, start, start + box)) for start in starts]
    array, store, read = fastchunk.open(path), in_tensorstore(path), reader(contender, path)
    runs = {
        "fastchunk": lambda: array.boxes(starts, box, dtype="f4"),
        "tensorstore": lambda: np.stack(batched(store.astype(np.float32), places)),
        "zarrista": lambda: np.stack(list(map(read, places)), dtype="f4"),
    }
    runs["z5py"] = runs["zarrista"]
    expected = np.stack([values[place] for place in places])
    measure(runs[contender], expected, job=f"Patches as float32, {case}", group="loading")


@in_turns(["field_blosc"], ["fastchunk", "h5py"])
def test_patches_of_hdf5(measure, folder, case, contender, turn):
    values, box = WORKLOADS[case].values, (8, 64, 64)
    starts = np.random.default_rng(0).integers(0, np.subtract(values.shape, box), (64, 3))
    places = [tuple(map(slice, start, start + box)) for start in starts]

    def run():
        with h5py.File(in_hdf5(folder, case), rdcc_nbytes=CACHE) as file:
            dataset = file["v"]
            if contender == "fastchunk":
                return fastchunk.open(dataset).boxes(starts, box)
            return np.stack([dataset[place] for place in places])

    expected = np.stack([values[place] for place in places])
    measure(run, expected, job=f"Patches of HDF5, {case}", group="loading")


@in_turns(["sparse"], ["fastchunk", "tensorstore"])
def test_rows(measure, folder, case, contender, turn):
    values, rng = WORKLOADS["volume_blosc"].values.ravel()[: 2**25], np.random.default_rng(0)
    if not (path := folder / "rows").exists():
        codec = zarr.codecs.BloscCodec(cname="lz4")
        zarr.create_array(path, data=values, chunks=(2**16,), shards=(2**22,), compressors=codec)
    starts = rng.integers(0, len(values) - 3000, 1000)
    stops = starts + rng.integers(100, 3000, 1000)
    places = list(map(slice, starts.tolist(), stops.tolist()))
    array, store = fastchunk.open(path), in_tensorstore(path)
    runs = {
        "fastchunk": lambda: array.ranges(starts, stops),
        "tensorstore": lambda: np.concatenate(batched(store, places)),
    }
    expected = np.concatenate([values[place] for place in places])
    measure(runs[contender], expected, job="Rows of a sparse matrix", group="loading")


@in_turns(["field_blosc"], ["fastchunk", "tensorstore", "zarr fused"])
def test_stations(measure, folder, case, contender, turn):
    path, rng = stored(folder, case), np.random.default_rng(0)
    key = np.arange(FIELD[0])[:, None], *(rng.integers(0, n, (1, 500)) for n in FIELD[1:])
    with with_pipeline("zarr fused" if contender == "zarr fused" else "fastchunk pipeline"):
        array, store = zarr.open_array(path), in_tensorstore(path)
    is_store = contender == "tensorstore"
    measure(
        lambda: store.vindex[key].read().result() if is_store else array.vindex[key],
        WORKLOADS[case].values[key],
        job="Series at stations, by vindex",
        group="loading",
    )


@in_turns(["volume_blosc", "field_zstd"], ["fastchunk", "tensorstore"])
def test_scrolling(measure, folder, case, contender, turn, monkeypatch):
    monkeypatch.setenv("FASTCHUNK_SPARE_BYTES", "0")  # a viewer fills its cache once
    path = stored(folder, case)

    def run():
        if contender == "fastchunk":
            array = fastchunk.open(path, cache=CACHE)
            return [array[z][::9, ::9].copy() for z in range(48)]
        store = in_tensorstore(path, cache_pool={"total_bytes_limit": CACHE})
        return [store[z].read().result()[::9, ::9].copy() for z in range(48)]

    expected = WORKLOADS[case].values[:48, ::9, ::9]
    measure(run, expected, job=f"Scrolling through planes, {case}", group="loading")


@in_turns(["one chunk of 50 kB"], ["fastchunk", "fastchunk pipeline", *PEERS[1:], "zarrs"])
def test_small_zarr_calls(measure, folder, case, contender, turn):
    read, place = reader(contender, stored(folder, "image_small")), np.s_[500:1000, 100:200]
    measure(lambda: read(place), WORKLOADS["image_small"].values[place], repeats=200)


SMALL = {
    "16 rows, contiguous": ({}, np.s_[0, :16]),
    "a row of a raw 17 MB chunk": ({"chunks": (4, 720, 1440)}, np.s_[2, 300]),
    "a deflated 130 kB chunk, again and again": (
        {"chunks": (1, 180, 180), "compression": "gzip"},
        np.s_[0, :180, :180],
    ),
}


@in_turns(SMALL, ["fastchunk", "fastchunk, opened", "h5py"])
def test_small_hdf5_calls(measure, folder, case, contender, turn):
    (options, place), values = SMALL[case], values_of(field, (4, 720, 1440))
    with h5py.File(folder / "small.h5", "w") as file:
        file.create_dataset("v", data=values, **options)
    with h5py.File(folder / "small.h5") as file:
        dataset = file["v"]
        array = dataset if contender == "h5py" else fastchunk.open(dataset)
        is_bare = contender == "fastchunk"
        run = (lambda: fastchunk.read(dataset, place)) if is_bare else lambda: array[place]
        measure(run, values[place], repeats=200)


@in_turns(["points"], ["100,000 points", "1,000,000 points"])
def test_scale_in_points(measure, folder, case, contender, turn):
    """Few chunks, so that the points and not the decoding set the pace."""
    count, values = int(contender.split()[0].replace(",", "")), WORKLOADS["field_blosc"].values
    indices = tuple(np.random.default_rng(0).integers(0, n, count) for n in (24, 360, 360))
    array = fastchunk.open(stored(folder, "field_blosc"))
    measure(lambda: array.points(indices), values[indices])
