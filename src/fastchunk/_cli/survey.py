"""Lists the arrays of a Zarr store or an HDF5 file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fastchunk._storage.forks import imported

Arrays = dict[str, Any]  # by name


@contextmanager
def arrays_in(path: str) -> Iterator[tuple[str, Arrays]]:
    """Gives the name of the library that opens the arrays, and the arrays themselves."""
    if os.path.isdir(path) and not {"zarr.json", ".zgroup", ".zarray"} & set(os.listdir(path)):
        advice = imported("fastchunk._sources.zarr.opening", "zarr").advice_for_folder(path)
        raise ValueError(f"{path} is no Zarr store{f': {advice}' if advice else ''}")
    if not os.path.isfile(path):
        yield "zarr", _zarr_arrays(path)
        return
    with open(path, "rb") as file:
        magic = file.read(3)
    if magic == b"CDF":
        raise ValueError(f"{path} is netCDF-3, which has no chunks and is read the usual way")
    if magic.startswith(b"PK") and zipfile.is_zipfile(path):
        with imported("zarr.storage", "zarr").ZipStore(path, mode="r") as store:
            yield "zarr", _zarr_arrays(store, _root_in_zip(path))
        return
    h5py = imported("h5py", "hdf5")
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is neither a Zarr store nor an HDF5 or netCDF-4 file")
    with suppress(ImportError):
        imported("hdf5plugin")  # so that h5py can decode the plugins' filters too
    with h5py.File(path, "r") as file:
        found: Arrays = {}
        file.id.links.visit(lambda name: found.update({name.decode(): file.get(name)}))
        yield "h5py", {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


def _zarr_arrays(store: Any, root: str | None = None) -> Arrays:
    zarr = imported("zarr", "zarr")
    node = zarr.open(store, mode="r", path=root)
    if isinstance(node, zarr.Array):
        return {"/": node}
    members = sorted(node.members(max_depth=None), key=lambda member: member[0])
    return {name: member for name, member in members if isinstance(member, zarr.Array)}


def _root_in_zip(path: str) -> str:
    """Returns the path of the Zarr root in a zip. A zipped folder's name prefixes every key."""
    with zipfile.ZipFile(path) as archive:
        keys = [name.rpartition("/") for name in archive.namelist()]
    roots = [folder for folder, _, name in keys if name in ("zarr.json", ".zgroup", ".zarray")]
    return min(roots, key=len, default="")
