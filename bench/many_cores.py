"""python many_cores.py FOLDER: simulates 16 cores on two, and fills that table of performance.md.

A child repeats a job with 16 threads on one core. From the other core, this process samples how
many of those threads are ready to run. Sixteen cores would get through each sampled moment that
many times as fast, so the estimate is the harmonic mean of the samples.
"""

import contextlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray
import zarr
from report import fill_page, table
from workloads import WORKLOADS, field, stored, values_of

import fastchunk

THREADS, SAMPLES = 16, 2000
MAPS = 24, 720, 1440
DEFLATE = {"chunks": (1, 360, 720), "compression": 1, "shuffle": True}


def opened(folder, name):
    return fastchunk.open(zarr.open_array(stored(folder, name), mode="r"), cache=0)


def whole(name, folder):
    return opened(folder, name).read


def patches(folder):
    corners = np.random.default_rng(0).integers(0, (64, 700, 960), (64, 3))
    return partial(opened(folder, "volume_blosc").boxes, corners, (64, 64, 64), dtype="f4")


def points(folder):
    places = np.random.default_rng(0).integers(0, WORKLOADS["field_blosc"].shape, (500_000, 3))
    return partial(opened(folder, "field_blosc").points, places.T.copy())


def zarr_write(folder):
    work = WORKLOADS["volume_sharded"]
    return partial(fastchunk.write, work.create(folder / "written", work.shape), work.values)


def hdf5_write(folder):
    def write():
        with fastchunk.h5py.enable(), h5py.File(folder / "a.h5", "w") as file:
            file.create_dataset("v", data=values_of(field, MAPS), **DEFLATE)

    return write


def hdf5_read(keys, folder):
    def read():
        with fastchunk.h5py.enable(), h5py.File(folder / "a.h5") as file:
            for key in keys:
                file["v"][key]

    hdf5_write(folder)()
    return read


def netcdf_load(folder):
    encoding = {"t": {"zlib": True, "complevel": 1, "chunksizes": DEFLATE["chunks"]}}
    dataset = xarray.Dataset({"t": (("time", "y", "x"), values_of(field, MAPS))})
    dataset.to_netcdf(folder / "a.nc", encoding=encoding)
    return partial(xarray.load_dataset, folder / "a.nc", engine="fastchunk")


def reduction(folder, **asked):
    layout = {"chunks": (24, 180, 180), "compressors": zarr.codecs.BloscCodec(cname="lz4")}
    values = np.tile(values_of(field, (24, 360, 720)), (16, 1, 1))
    array = zarr.create_array(folder / "hourly", shape=values.shape, dtype=values.dtype, **layout)
    fastchunk.write(array, values)
    return partial(fastchunk.reduce, array, "mean", skipna=True, **asked)


JOBS = {
    "Reading Zarr, field_blosc": partial(whole, "field_blosc"),
    "Reading Zarr, image_small": partial(whole, "image_small"),
    "Reading Zarr, volume_sharded": partial(whole, "volume_sharded"),
    "64 patches": patches,
    "500,000 points": points,
    "A mean over time": partial(reduction, axis=0),
    "A series of weighted means": partial(
        reduction, axis=(1, 2), weights=np.linspace(1, 2, 360)[:, None]
    ),
    "Writing Zarr, volume_sharded": zarr_write,
    "Loading netCDF-4 with xarray, deflate": netcdf_load,
    "Reading HDF5, deflate": partial(hdf5_read, [...]),
    "Reading HDF5 frame by frame, deflate": partial(hdf5_read, range(MAPS[0])),
    "Writing HDF5, deflate": hdf5_write,
}


def repeat(name, folder, core, started):
    os.sched_setaffinity(0, {core})
    run = JOBS[name](folder)
    while True:
        run()
        started.set()


def ready_threads(pid):
    count = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            count += "State:\tR" in (thread / "status").read_text()
    return count


def estimate(name, core):
    spawning, samples = multiprocessing.get_context("spawn"), []
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        started = spawning.Event()
        child = spawning.Process(target=repeat, args=(name, Path(folder), core, started))
        child.start()
        assert started.wait(60), f"{name} did not start"
        for _ in range(SAMPLES):
            samples.append(np.clip(ready_threads(child.pid), 1, THREADS).item())
            time.sleep(0.0005)
        child.kill()
        child.join()
    return f"{statistics.harmonic_mean(samples):.1f}x", f"{samples.count(1) / SAMPLES:.1%}"


def main(folder):
    os.environ.update(FASTCHUNK_NUM_THREADS=str(THREADS), OPENBLAS_NUM_THREADS="1")
    own_core, other_core, *_ = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {own_core})
    rows = [[name, *estimate(name, other_core)] for name in JOBS]
    header = ["", "simulated gain over one core", "share of the work that one thread does alone"]
    fill_page({"many_cores": table(header, rows)}, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
