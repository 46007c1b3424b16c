"""The xarray engine: `xarray.open_dataset(path, engine="fastchunk")`."""

import os
from collections.abc import Iterable
from typing import Any

from fastchunk._api.read import description_of
from fastchunk._datasets.locations import is_pattern
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.forks import imported, required

required("xarray", "xarray")

from xarray import (  # noqa: E402
    DataArray,
    Dataset,
    DataTree,
    Variable,
    register_dataarray_accessor,
    register_dataset_accessor,
)
from xarray.backends import BackendEntrypoint  # noqa: E402

from fastchunk.xarray._accessor import Accessor  # noqa: E402
from fastchunk.xarray._backends import open_with_backend  # noqa: E402
from fastchunk.xarray._settings import Settings  # noqa: E402

__all__ = ["Engine"]

register_dataarray_accessor("fastchunk")(Accessor)  # type: ignore[no-untyped-call]
register_dataset_accessor("fastchunk")(Accessor)  # type: ignore[no-untyped-call]


class Engine(BackendEntrypoint):
    """xarray's own engines read the metadata, and fastchunk the values.

    It is never chosen unless it is asked for. Other keywords than these go to the backend:

    - `along`: The dimension along which the files of a pattern or a list are joined.
    - `backend`: The engine that reads the metadata. By default, the one that xarray would guess.
    - `threads`: The most threads for one read, the caller's included.
    - `strict`: Raise `NotImplementedError` rather than leave an array of numbers to the backend.
    - `chunk_cache`: Each variable's budget for decoded chunks, in bytes or as text such as
      "1 GB". By default it keeps about as much as the backend would.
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
        settings, options = (
            Settings.taken_from(options),
            options | {"drop_variables": drop_variables},
        )
        if _are_many(filename_or_obj, options):
            return _open_many(filename_or_obj, settings, options, whole_tree=False)["/"]
        dataset: Dataset = open_with_backend("open_dataset", filename_or_obj, options)
        _take_over(filename_or_obj, [dataset], settings)
        return dataset

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, Dataset]:
        settings = Settings.taken_from(options)
        if _are_many(filename_or_obj, options):
            return _open_many(filename_or_obj, settings, options, whole_tree=True)
        groups: dict[str, Dataset] = open_with_backend(
            "open_groups_as_dict", filename_or_obj, options
        )
        _take_over(filename_or_obj, groups.values(), settings)
        return groups

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> DataTree:
        settings = Settings.taken_from(options)
        if _are_many(filename_or_obj, options):
            return DataTree.from_dict(
                _open_many(filename_or_obj, settings, options, whole_tree=True)
            )
        tree: DataTree = open_with_backend("open_datatree", filename_or_obj, options)
        _take_over(filename_or_obj, list(tree.subtree), settings)
        return tree


def _are_many(source: Any, options: dict[str, Any]) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, list | tuple) or (
        is_path and is_pattern(source, options.get("storage_options"))
    ):
        return True
    options.pop("along", None)
    return False


def _open_many(
    source: Any, settings: Settings, options: dict[str, Any], *, whole_tree: bool
) -> dict[str, Dataset]:
    open_many = imported("fastchunk.xarray._many_files", "xarray").open_many
    groups: dict[str, Dataset] = open_many(source, settings, options, whole_tree=whole_tree)
    return groups


def _take_over(source: Any, groups: Iterable[Dataset | DataTree], settings: Settings) -> None:
    place = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    for group in groups:
        for key, variable in group.variables.items():
            name = f"{key} in {place}"
            try:
                # This module is imported lazily, because xarray imports every installed engine,
                # even those that are never used.
                imported("fastchunk.xarray._variables").take_over(name, variable, settings)
            except (NotNative, ImportError, AttributeError) as obstacle:
                if settings.strict:
                    for opened in groups:
                        opened.close()
                    raise NotNative(f"{name}: {obstacle}") from obstacle
                fall_back(name.__str__, NotNative(str(obstacle)))


@description_of.register(DataArray)
@description_of.register(Variable)
def _describe(array: Any) -> str:
    try:
        return str(
            imported("fastchunk.xarray._variables").describe(getattr(array, "variable", array))
        )
    except (ImportError, AttributeError) as obstacle:
        raise NotNative(str(obstacle)) from obstacle
