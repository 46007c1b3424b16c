"""Everyday loops on ordinary layouts, with nothing tuned. Each run opens its file anew."""

import shutil
from contextlib import nullcontext
from functools import cache

import h5py
import hdf5plugin
import numpy as np
import xarray
import zarr
from contenders import in_turns
from workloads import field, labels, values_of, volume

import fastchunk

SHAPE = T, Y, X = 40, 300, 400
# The values, the chunks, and the codec for Zarr, HDF5 and netCDF.
LAYOUTS = {
    "frames": (volume, (1, Y, X), zarr.codecs.BloscCodec(cname="lz4"), hdf5plugin.Bitshuffle(), 1),
    "cubes": (field, (32, 32, 32), zarr.codecs.ZstdCodec(), {"compression": 4, "shuffle": True}, 4),
    "quarters": (labels, (20, 150, 200), zarr.codecs.GzipCodec(level=1), hdf5plugin.Zstd(), 4),
    "columns": (field, (T, 16, 16), None, {}, 0),
}
PLACES = np.random.default_rng(0).integers(0, (T - 8, Y - 50, X - 50), (20, 3)).tolist()
READS = {
    "everything": [...],
    "a preview": [np.s_[::4, ::5, ::5]],
    "planes": list(range(12)),
    "rows": [(3, y) for y in range(30)],
    "series side by side": [np.s_[:, 100, x] for x in range(12)],
    "series anywhere": [np.s_[:, y, x] for _, y, x in PLACES[:8]],
    "patches": [np.s_[t : t + 8, y : y + 50, x : x + 50] for t, y, x in PLACES[:8]],
    "elements": list(map(tuple, PLACES)),
}
WRITES = {f"writing {name}": READS[name] for name in ("everything", "planes", "rows")}
HABITS = READS | WRITES
CONTENDERS = ["fastchunk", "the library"]


def cells(habits):
    return in_turns([f"{layout}: {habit}" for layout in LAYOUTS for habit in habits], CONTENDERS)


def through_zarr(path, layout, is_ours, keys, values=None):
    with fastchunk.zarr.enable() if is_ours else nullcontext():
        if values is None:
            return list(map(zarr.open_array(path, mode="r").__getitem__, keys))
        shutil.rmtree(path, ignore_errors=True)
        options = {"chunks": layout[1], "compressors": layout[2]}
        array = zarr.create_array(path, shape=SHAPE, dtype=values.dtype, **options)
        for key in keys:
            array[key] = values[key]


def through_h5py(path, layout, is_ours, keys, values=None):
    with h5py.File(path, "r" if values is None else "w") as file:
        if values is None:
            array = fastchunk.open(file["v"]) if is_ours else file["v"]
            return [array[key] for key in keys]
        dataset = file.create_dataset("v", SHAPE, values.dtype, chunks=layout[1], **layout[3])
        for key in keys:
            if is_ours:
                fastchunk.write(dataset, values[key], key)
            else:
                dataset[key] = values[key]


def through_the_switch(path, layout, is_ours, keys, values=None):
    with fastchunk.h5py.enable() if is_ours else nullcontext():
        return through_h5py(path, layout, False, keys, values)


def through_xarray(path, layout, is_ours, keys, values=None):
    if values is not None:
        encoding = {"chunksizes": layout[1], "zlib": layout[4] > 0, "complevel": layout[4]}
        dataset = xarray.Dataset({"v": (("t", "y", "x"), values)})
        return dataset.to_netcdf(path, engine="netcdf4", encoding={"v": encoding})
    with xarray.open_dataset(path, engine="fastchunk" if is_ours else "netcdf4") as dataset:
        return [dataset.v[key].values for key in keys]


@cache
def stored(folder, way, name):
    layout, path = LAYOUTS[name], folder / f"{way.__name__}-{name}"
    way(path, layout, False, [...], values_of(layout[0], SHAPE))
    return path


def race(way, measure, folder, case, contender):
    name, habit = case.split(": ")
    layout, keys, is_ours = LAYOUTS[name], HABITS[habit], contender == "fastchunk"
    values, writes = values_of(layout[0], SHAPE), habit in WRITES
    path = folder / f"{way.__name__}-written" if writes else stored(folder, way, name)

    def is_right(found):
        found = way(path, layout, False, keys) if writes else found
        return all(np.array_equal(part, values[key]) for part, key in zip(found, keys, strict=True))

    given = values if writes else None
    measure(lambda: way(path, layout, is_ours, keys, given), is_right, nbytes=1, rounds=2)


@cells(HABITS)
def test_habits_of_zarr(measure, folder, case, contender, turn):
    race(through_zarr, measure, folder, case, contender)


@cells(READS)
def test_habits_of_xarray(measure, folder, case, contender, turn):
    race(through_xarray, measure, folder, case, contender)


@cells(HABITS)
def test_habits_of_h5py(measure, folder, case, contender, turn):
    race(through_h5py, measure, folder, case, contender)


@cells(HABITS)
def test_habits_under_the_switch(measure, folder, case, contender, turn):
    race(through_the_switch, measure, folder, case, contender)
