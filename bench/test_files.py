"""Whole reads into new arrays, from files in the page cache."""

import shutil
from functools import cache

import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray
import zarr
from contenders import PIPELINES, in_turns, with_pipeline
from workloads import BLOSC, FIELD, LZ4, WORKLOADS, field, frames, values_of

import fastchunk

pytestmark = pytest.mark.filterwarnings("ignore:Array is unsupported by Zarrs")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays")
    yield path
    shutil.rmtree(path)


@cache
def stored(folder, name):
    """The path of the array, which is the variable `v` of a group."""
    zarr.create_group(folder / name, zarr_format=3 if WORKLOADS[name].is_v3 else 2)
    WORKLOADS[name].store(folder / name / "v")
    return folder / name / "v"


@in_turns(WORKLOADS, ["fastchunk.read", *PIPELINES, "tensorstore"])
def test_read(measure, folder, case, contender, turn):
    work, path = WORKLOADS[case], stored(folder, case)
    if contender == "fastchunk.read":
        array = zarr.open_array(path, mode="r")
        measure(lambda: fastchunk.read(array, strict=True), work.values)
    elif contender == "tensorstore":
        if work.codec is LZ4:
            pytest.skip("TensorStore has no plain LZ4")
        spec = {"driver": "zarr3" if work.is_v3 else "zarr", "kvstore": f"file://{path}/"}
        array = pytest.importorskip("tensorstore").open(spec).result()
        measure(lambda: array.read().result(), work.values)
    else:
        with with_pipeline(contender):
            array = zarr.open_array(path, mode="r")
            measure(lambda: array[...], work.values)


@in_turns(["field_blosc", "field_zstd", "volume_blosc"], PIPELINES)
def test_xarray(measure, folder, case, contender, turn):
    values = WORKLOADS[case].values
    total = pytest.approx(values.sum(dtype="f8"), rel=1e-5)
    with with_pipeline(contender):
        options = {"consolidated": False, "mask_and_scale": False}
        variable = xarray.open_zarr(stored(folder, case).parent, **options).v
        measure(
            lambda: variable.sum().compute().item(),
            lambda found: found == total,
            nbytes=values.nbytes,
        )


@cache
def slow_memcpy(folder):
    path = folder / "whole"
    zarr.create_array(path, shape=(100_000, 70_000), chunks=(5000, 1000), dtype="i2",
                      compressors=BLOSC, zarr_format=2, fill_value=1)  # fmt: skip
    chunk = BLOSC.encode(np.zeros((5000, 1000), "i2"))
    for row, column in np.ndindex(20, 70):
        (path / f"{row}.{column}").write_bytes(chunk)
    return path


@in_turns(["slow_memcpy, 20 batches"], ["fastchunk pipeline", "zarr"])
def test_whole_slow_memcpy(measure, folder, case, contender, turn):
    """zarr-benchmark's SlowMemcpyWorkload: 14 GB, each batch dropped before the next is read."""
    with with_pipeline(contender):
        array = zarr.open_array(slow_memcpy(folder), mode="r")
    checked = False

    def read_batches():
        nonlocal checked
        for top in range(0, 100_000, 5000):
            batch = array.get_orthogonal_selection((slice(top, top + 5000), slice(None)))
            assert checked or (batch.shape == (5000, 70_000) and not batch.any())
            del batch
        checked = True

    measure(read_batches, lambda _: checked, nbytes=array.nbytes, rounds=1)


HDF5 = {
    "detector frames, bitshuffle-LZ4": (
        frames,
        (48, 1024, 1024),
        (1, 1024, 1024),
        hdf5plugin.Bitshuffle(),
    ),
    "float fields, shuffle + deflate": (
        field,
        FIELD,
        (24, 180, 180),
        {"shuffle": True, "compression": 4},
    ),
}


@in_turns(HDF5, ["fastchunk.read", "h5py"])
def test_hdf5(measure, folder, case, contender, turn):
    make, shape, chunks, options = HDF5[case]
    values, path = values_of(make, shape), folder / f"{make.__name__}.h5"
    if not path.exists():
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=values, chunks=chunks, **options)
    with h5py.File(path, rdcc_nbytes=0) as file:  # h5py is faster without its cache here
        dataset = file["v"]
        ours = contender == "fastchunk.read"
        measure(lambda: fastchunk.read(dataset, strict=True) if ours else dataset[...], values)
