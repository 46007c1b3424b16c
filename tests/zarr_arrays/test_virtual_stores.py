"""Icechunk repositories, and kerchunk's references to the chunks of an HDF5 file."""

import fsspec
import h5py
import icechunk
import numpy as np
import xarray
import zarr
from kerchunk.hdf import SingleHdf5ToZarr
from support.arrays import assert_same, sample

import fastchunk

VALUES = sample((20, 30, 40), "i4")


def test_icechunk_keeps_each_version(tmp_path):
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path)))
    session = repository.writable_session("main")
    array = zarr.create_array(
        session.store,
        name="v",
        shape=VALUES.shape,
        dtype="i4",
        chunks=(7, 9, 11),
        dimension_names=list("abc"),
    )
    fastchunk.write(array, VALUES, strict=True)
    first = session.commit("first")
    session = repository.writable_session("main")
    fastchunk.write(zarr.open_array(session.store, path="v"), -1, np.s_[3], strict=True)
    session.commit("second")

    changed = VALUES.copy()
    changed[3] = -1
    for version, expected in ({"snapshot_id": first}, VALUES), ({"branch": "main"}, changed):
        store = repository.readonly_session(**version).store
        array = zarr.open_array(store, path="v", mode="r")
        assert_same(array[...], expected)
        assert_same(fastchunk.read(array, strict=True), expected)
        with xarray.open_dataset(
            store, engine="fastchunk", consolidated=False, strict=True
        ) as data:
            assert_same(data.v.values, expected)


def test_kerchunk_references(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=VALUES, chunks=(7, 9, 11), compression="gzip", shuffle=True)
    with path.open("rb") as stream:
        references = SingleHdf5ToZarr(stream, str(path)).translate()
    files = fsspec.filesystem("reference", fo=references, asynchronous=True)
    array = zarr.open_array(
        zarr.storage.FsspecStore(files, read_only=True, path=""), path="v", zarr_format=2, mode="r"
    )
    assert_same(fastchunk.read(array, strict=True), VALUES)
    assert_same(fastchunk.read(array, np.s_[:, 4, 5], strict=True), VALUES[:, 4, 5])
