"""Reads and writes on S3, through s3fs and obstore, against a server on loopback."""

import fsspec
import h5py
import numpy as np
import obstore
import pytest
import xarray
import zarr
from support.arrays import assert_same
from support.pipeline import readers
from support.programs import without_sanitizers
from support.writers import run_writers

import fastchunk

VALUES = np.random.default_rng(0).integers(1, 2**20, (300, 100, 100), "i4")
clients = pytest.mark.parametrize("client", ["fsspec", "obstore"])


def store_at(client, url):
    if client == "fsspec":
        return zarr.storage.FsspecStore.from_url(url)
    return zarr.storage.ObjectStore(obstore.store.from_url(url))


@readers
@clients
def test_shards_are_written_read_and_replaced(bucket, client, read):
    options = {"shape": (64, 100), "chunks": (1, 100), "shards": (32, 100), "dtype": "i4"}
    array, values = zarr.create_array(store_at(client, bucket), **options), VALUES[0, :64].copy()
    fastchunk.write(array, values, strict=True)
    assert_same(read(array, 5), values[5])
    array[:2], values[:2] = 0, 0  # This moves the other chunks within their shard.
    assert_same(read(array, 5), values[5])
    assert_same(read(array), values)


@clients
@pytest.mark.parametrize(
    "compressors", ["auto", zarr.codecs.numcodecs.BZ2()], ids=["native", "not"]
)
def test_a_chunk_that_becomes_empty(bucket, client, compressors):
    store = store_at(client, bucket)
    array = zarr.create_array(
        store, data=np.array([1, 0, 0, 0]), chunks=(2,), compressors=compressors
    )
    fastchunk.write(array, 0, [0, 2])
    assert (array[:].tolist(), array.nchunks_initialized) == ([0, 0, 0, 0], 1)
    fastchunk.write(array, 0)
    assert array.nchunks_initialized == 0


@without_sanitizers
def test_processes_that_share_a_chunk_lose_nothing(tmp_path, bucket):
    program = """
        if hasattr(os, "fork"):
            multiprocessing.set_start_method("forkserver")
            multiprocessing.set_forkserver_preload(["zarr", "s3fs", "fastchunk"])
        for nth, layout in enumerate(["shard", "left to zarr"]):
            routes = ["fsspec", "obstore", "pipeline"]
            print(lost_rows(f"{sys.argv[1]}/{nth}", layout, routes, 45))
    """
    assert run_writers(program, tmp_path, bucket, silent=False).split() == ["0", "0"]


def test_an_hdf5_file_that_is_replaced(tmp_path, bucket):
    def upload(values):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("v", data=values, chunks=(1, 50, 50))
        fs.put_file(tmp_path / "a.h5", f"{bucket}/a.h5")

    fs = fsspec.filesystem("s3")
    upload(VALUES)
    with (
        h5py.File(fs.open(f"{bucket}/a.h5", block_size=2**20), rdcc_nbytes=0) as file,
        xarray.open_dataset(f"{bucket}/a.h5", engine="fastchunk", phony_dims="sort") as dataset,
    ):
        assert_same(fastchunk.read(stored := file["v"], strict=True), VALUES)
        assert_same(dataset.v[:9].values, VALUES[:9])
        upload(-VALUES)
        for read in lambda: fastchunk.read(stored), dataset.load:
            with pytest.raises(OSError, match="has been replaced"):
                read()
