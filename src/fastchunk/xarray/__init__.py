"""The xarray engine: `xarray.open_dataset(path, engine="fastchunk")`."""

import os
from collections.abc import Iterable
from typing import Any

from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.forks import imported, required

required("xarray", "xarray")

from xarray import Dataset, DataTree, backends  # noqa: E402
from xarray.backends import BackendEntrypoint  # noqa: E402

__all__ = ["Engine"]

_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".he5")


class Engine(BackendEntrypoint):
    """xarray's own engines read the metadata, and fastchunk the values.

    Every keyword is passed on to the engine that suits the source: zarr, netcdf4, or for netCDF-4
    in a file object or at a URL, h5netcdf. It is never chosen unless it is asked for.
    """

    description = "Read Zarr and netCDF-4 on every core, unpacking values as they are decoded"
    supports_groups = True
    open_dataset_parameters = (
        "filename_or_obj",
        "mask_and_scale",
        "decode_times",
        "concat_characters",
        "decode_coords",
        "drop_variables",
        "use_cftime",
        "decode_timedelta",
    )

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: Any = None, **options: Any
    ) -> Dataset:
        engine = _engine_for(filename_or_obj, options)
        dataset = engine.open_dataset(filename_or_obj, drop_variables=drop_variables, **options)
        _take_over(filename_or_obj, [dataset])
        return dataset

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, Dataset]:
        engine = _engine_for(filename_or_obj, options)
        groups = engine.open_groups_as_dict(filename_or_obj, **options)
        _take_over(filename_or_obj, groups.values())
        return groups

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> DataTree:
        tree = _engine_for(filename_or_obj, options).open_datatree(filename_or_obj, **options)
        _take_over(filename_or_obj, tree.subtree)
        return tree


def _take_over(source: Any, groups: Iterable[Dataset | DataTree]) -> None:
    place = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    for group in groups:
        for key, variable in group.variables.items():
            name = f"{key} in {place}"
            try:
                # xarray imports every installed engine, so the rest waits until this one is used.
                imported("fastchunk.xarray._variables").take_over(name, variable)
            except (NotNative, ImportError, AttributeError) as obstacle:
                fall_back(name.__str__, NotNative(str(obstacle)))


def _engine_for(source: Any, options: dict[str, Any]) -> BackendEntrypoint:
    """Removes `storage_options` where it means nothing."""
    name, library = "zarr", "zarr"
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(os.fspath(source))
        is_netcdf = path.partition("?")[0].lower().endswith(_NETCDF_SUFFIXES)
        if "://" in path:
            name, library = ("h5netcdf", "h5netcdf") if is_netcdf else (name, library)
        elif not os.path.isdir(path) and (is_netcdf or _is_file_but_no_zip(path)):
            name, library = "netcdf4", "netCDF4"
            options.pop("storage_options", None)
    elif isinstance(source, bytes | memoryview):
        name, library = "netcdf4", "netCDF4"
    elif hasattr(source, "read") and hasattr(source, "seek"):
        start, magic = source.tell(), source.read(3)
        source.seek(start)
        name = library = "scipy" if magic == b"CDF" else "h5netcdf"
    imported(library, "xarray")
    return backends.list_engines()[name]


def _is_file_but_no_zip(path: str) -> bool:
    return os.path.isfile(path) and not path.lower().endswith(".zip")
