"""Every kind of source, holding given values: the one list that shared tests run over."""

import io
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin
import numcodecs
import zarr
from zarr.storage import MemoryStore, WrapperStore

BLOSC = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle", blocksize=256)
ZARR = {
    "files": lambda folder, chunks: {"store": folder, "compressors": BLOSC},
    "fortran": lambda folder, chunks: {
        "store": folder,
        "zarr_format": 2,
        "order": "F",
        "compressors": numcodecs.LZ4(),
    },
    "raw": lambda folder, chunks: {"store": folder, "compressors": None},
    "shards": lambda folder, chunks: {"store": folder, "shards": tuple(2 * n for n in chunks)},
    "memory": lambda folder, chunks: {"store": MemoryStore()},
    "fetched": lambda folder, chunks: {
        "store": WrapperStore(MemoryStore()),
        "shards": tuple(3 * n for n in chunks),
    },
    "bz2": lambda folder, chunks: {
        "store": folder,
        "zarr_format": 2,
        "compressors": numcodecs.BZ2(),
    },
}
HDF5 = {
    "deflate": {"compression": "gzip", "shuffle": True},
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "unfiltered": {},
    "contiguous": {"chunks": None, "maxshape": None},
    "writable": {"compression": "gzip"},
    "file object": {"compression": "lzf"},
    "contiguous in a file object": {"chunks": None, "maxshape": None},
    "virtual": {"compression": "gzip"},
    "external": {"chunks": None, "maxshape": None},
}
KINDS = [*ZARR, *HDF5]
NOT_NATIVE = ["bz2", "external"]


@contextmanager
def stored(kind, values, chunks, parent):
    folder = Path(tempfile.mkdtemp(dir=parent))
    if kind in ZARR:
        options = {"chunks": chunks, **ZARR[kind](folder, chunks)}
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # signalling NaNs
            array = zarr.create_array(data=values, **options)
        yield array
        return
    path = folder / "data.h5"
    options = {"chunks": chunks, "maxshape": (None,) * values.ndim, **HDF5[kind]}
    if kind == "external":
        options["external"] = folder / "raw"
    with h5py.File(path, "w") as file:
        if kind != "virtual":
            file.create_dataset("d", data=values, **options)
        else:
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            for first in range(min(2, len(values))):
                part = file.create_dataset(str(first), data=values[first::2], **options)
                layout[first::2] = h5py.VirtualSource(part)
            file.create_virtual_dataset("d", layout)
    opened = io.BytesIO(path.read_bytes()) if "file object" in kind else path
    with h5py.File(opened, "r+" if kind == "writable" else "r") as file:
        yield file["d"]
