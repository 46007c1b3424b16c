"""A Zarr store as a target. Its metadata is written last, so until then it cannot be opened."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore, MemoryStore, StorePath

from fastchunk._convert.netcdf_notes import with_notes
from fastchunk._convert.options import Compression
from fastchunk._convert.targets import Contents, SmallValuesWriter, Target
from fastchunk._copy.running import remove_folder

_ROOTS = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")


class ZarrTarget(Target):
    usual_compression = "zstd"

    def require_fit(self, contents: Contents) -> None:
        for path in contents.variables.keys() | contents.attributes.keys():
            if path.endswith("/zarr.json") or "\\" in path:  # zarr reads a backslash as a slash.
                raise ValueError(f"nothing in a Zarr store can be named as {path[1:]} is")

    def _require_replaceable(self) -> None:
        # A URL is not checked, because a killed run may have left chunks there without metadata.
        if self._system is not None:
            return
        names = os.listdir(self.location) if os.path.isdir(self.location) else [""]
        if names and not set(names).intersection(_ROOTS):
            raise FileExistsError(f"{self.location} is not a Zarr store, so it is not replaced")

    @contextmanager
    def building(
        self, contents: Contents, check: Callable[[], None]
    ) -> Iterator[Callable[[str], Any]]:
        held: dict[str, Any] = {}
        group = _write_metadata(contents, MemoryStore(held))
        # A URL cannot be renamed, so a new target is written in place.
        is_in_place = self._system is not None and not self.exists()
        place = self.location if is_in_place else self._unfinished
        try:
            if self._system is None:
                _make_folders(place, contents)
            store = LocalStore(place) if self._system is None else FsspecStore.from_url(place)
            yield lambda path: zarr.Array.from_dict(
                StorePath(store, path), group[path].metadata.to_dict()
            )
            check()
            finish = self._finish_folder if self._system is None else self._finish_url
            finish(place, {key: buffer.to_bytes() for key, buffer in held.items()})
        except BaseException:
            self._remove(place)
            raise

    def _finish_folder(self, place: str, rest: dict[str, bytes]) -> None:
        for left in Path(place).glob("**/c/**/*.partial"):  # left by a killed worker
            left.unlink()
        for key in sorted(rest, key=lambda key: key == "zarr.json"):
            (path := Path(place, key)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(rest[key])
        self._keep_permissions(place)
        old = place.removesuffix(".partial") + ".old"
        try:
            if self.exists():
                os.rename(self.location, old)
            os.rename(place, self.location)
        finally:
            if os.path.exists(old) and not self.exists():
                os.rename(old, self.location)
            remove_folder(old)

    def _finish_url(self, place: str, rest: dict[str, bytes]) -> None:
        system, path = self._system, self._path
        if place != self.location:
            system.invalidate_cache()
            prefix = self._path_of(place)
            chunks = system.find(prefix)
            for name in _ROOTS:  # From here on, the old target cannot be opened.
                with suppress(FileNotFoundError):
                    system.rm_file(f"{path}/{name}")
            self._remove(self.location)
            if chunks:
                system.copy(chunks, [path + chunk.removeprefix(prefix) for chunk in chunks])
            self._remove(place)
        root = rest.pop("zarr.json")
        system.pipe({f"{path}/{key}": stored for key, stored in rest.items()})
        system.pipe_file(f"{path}/zarr.json", root)

    def _path_of(self, place: str) -> str:
        return f"{os.path.dirname(self._path)}/{os.path.basename(place)}"

    def _remove(self, place: str) -> None:
        if self._system is None:
            remove_folder(place)
            return
        self._system.invalidate_cache()
        with suppress(FileNotFoundError):
            self._system.rm(self._path_of(place), recursive=True)


def _make_folders(place: str, contents: Contents) -> None:
    """Makes a folder for each group and variable, and refuses two that would share one."""
    os.mkdir(place)
    for path in sorted({*contents.variables, *contents.attributes} - {"/"}):
        try:
            os.mkdir(place + path)
        except FileExistsError:
            raise ValueError(
                f"this disk ignores letter case, so it cannot tell {path[1:]} from another name in "
                "the sources; choose one of them with `variables`, or convert to netCDF"
            ) from None


def _write_metadata(contents: Contents, store: MemoryStore) -> Any:
    writer = SmallValuesWriter(lambda array: array.name in contents.fills)
    unchanged = dict(contents.groups(contents.variables.__getitem__))
    for group, variables in contents.groups(partial(_encoded, contents)):
        attributes = with_notes(
            contents.attributes[group], unchanged[group], contents.unlimited[group]
        )
        _opened_by_xarray(store, group).store(variables, attributes, writer=writer)
        fills = {name: variable.attrs.get("_FillValue") for name, variable in variables.items()}
        if texts := [name for name, fill in fills.items() if isinstance(fill, bytes | str)]:
            written = _opened_by_xarray(store, group)  # This reads the metadata of every variable.
            for name in texts:
                _keep_fill_of_text(written, name, fills[name])
    return zarr.consolidate_metadata(store)


def _opened_by_xarray(store: MemoryStore, group: str) -> Any:
    options: dict[str, Any] = {"mode": "a", "zarr_format": 3, "consolidated": False}
    return xarray.backends.ZarrStore.open_group(store, group=group, **options)


def _keep_fill_of_text(opened: Any, name: str, fill: bytes | str) -> None:
    """Ensures that xarray reads back a text variable's `_FillValue`, or raises ValueError.

    xarray writes such a value, but some versions cannot read it, and some misread its base64.
    Misread ASCII bytes are stored again as plain text.
    """
    refusal = f"xarray {xarray.__version__} cannot keep the _FillValue of {name} in Zarr"
    try:
        found = opened.open_store_variable(name).attrs["_FillValue"]
    except ValueError as error:
        raise ValueError(f"{refusal}: use a newer xarray, or a netCDF target") from error
    if found == fill:
        return
    if not (isinstance(fill, bytes) and fill.isascii()):
        raise ValueError(refusal)
    opened.zarr_group[name].attrs["_FillValue"] = fill.decode()


def _encoded(contents: Contents, path: str) -> Any:
    variable, (chunks, shards) = contents.variables[path], contents.layouts[path]
    codecs = _codecs(contents.compression)
    encoding: dict[str, Any] = {"chunks": chunks, "shards": shards, "compressors": codecs}
    if "_FillValue" not in variable.attrs:
        encoding["_FillValue"] = None
    if variable.dtype.kind in "biufc":
        # Chunks that hold only this value are not stored.
        fills = (
            variable.attrs.get("_FillValue"),
            variable.encoding.get("fill_value"),
            contents.fills.get(path),
        )
        encoding["fill_value"] = next((fill for fill in fills if fill is not None), None)
    values, attributes = variable.data, dict(variable.attrs)
    if variable.dtype.kind in "OT" and attributes.get("_FillValue") is not None:
        # xarray can store a fill value only for strings of fixed length, and of the fill's type.
        values = values.astype(object).astype(str)
        if isinstance(attributes["_FillValue"], bytes):
            attributes["_Encoding"] = variable.encoding.get("_Encoding", "utf-8")
            values = np.char.encode(values, attributes["_Encoding"])
    return xarray.Variable(variable.dims, values, attributes, encoding)


def _codecs(compression: Compression) -> list[Any]:
    kind, level = compression
    if kind.startswith("blosc-"):
        return [BloscCodec(cname=kind.removeprefix("blosc-"), clevel=level, shuffle="shuffle")]  # type: ignore[arg-type]
    return [] if kind == "none" else [{"zstd": ZstdCodec, "deflate": GzipCodec}[kind](level=level)]
