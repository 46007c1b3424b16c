"""Looks at an HDF5 file before netCDF does, which passes over some types and crashes on others."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO

from h5py import h5a, h5d, h5l, h5o, h5t, h5z

from fastchunk._sources.hdf5.copied import local_stream, open_stream

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class Survey:
    def __init__(self, file: Any) -> None:
        self.file = file
        self.datasets: dict[str, bytes] = {}  # their paths, and their names as they are stored
        self.has_odd_floats = False  # such as float16
        # This is also true for the booleans and records that h5py writes without naming a type.
        self.has_odd_types = False
        self.has_strings = False
        self._is_by_netcdf = h5a.exists(file, b"_NCProperties")
        if not self._is_by_netcdf:
            self._note_attributes(h5o.open(file, b"/"))
        file.links.visit(self._visit, info=True)

    def dataset(self, names: list[str]) -> h5d.DatasetID | None:
        """Opens the first of these datasets that exists."""
        name = next(filter(self.datasets.__contains__, names), None)
        return None if name is None else h5d.open(self.file, self.datasets[name])

    def _visit(self, name: bytes, link: Any) -> None:
        if link.type != h5l.TYPE_HARD:
            return
        found = h5o.open(self.file, name)
        if isinstance(found, h5d.DatasetID):
            self.datasets[f"/{name.decode(errors='replace')}"] = name
            self._note(kind := found.get_type())
            if isinstance(kind, h5t.TypeStringID):
                self.has_strings |= kind.is_variable_str()
                # netCDF would have to read the text itself, and it lacks most filters.
                self.has_odd_types |= not self._is_by_netcdf and _needs_plugin(found)
        self._note_attributes(found)

    def _note_attributes(self, owner: Any) -> None:
        for nth in range(0 if self._is_by_netcdf else h5a.get_num_attrs(owner)):
            if (attribute := h5a.open(owner, index=nth)).name != b"REFERENCE_LIST":
                self._note(attribute.get_type())

    def _note(self, kind: Any) -> None:
        if isinstance(kind, h5t.TypeFloatID) and kind.get_size() not in (4, 8):
            self.has_odd_floats = self.has_odd_types = True
        if isinstance(kind, h5t.TypeCompositeID) and not self._is_by_netcdf:
            self.has_odd_types |= not self._names_types()
        if isinstance(kind, h5t.TypeCompoundID):
            for nth in range(kind.get_nmembers()):
                self._note(kind.get_member_type(nth))

    def _names_types(self) -> bool:
        def is_type(_: bytes, info: Any) -> bool | None:
            return info.type == h5o.TYPE_NAMED_DATATYPE or None

        return bool(h5o.visit(self.file, is_type, info=True))


def _needs_plugin(dataset: h5d.DatasetID) -> bool:
    settings = dataset.get_create_plist()
    numbers = (settings.get_filter(nth)[0] for nth in range(settings.get_nfilters()))
    return any(number >= h5z.FILTER_RESERVED for number in numbers)


def is_hdf5(stream: BinaryIO) -> bool:
    """The signature may follow a user block, whose size is a power of two."""
    offset, size = 0, stream.seek(0, 2)
    while offset < min(size, 2**20):
        stream.seek(offset)
        if stream.read(8) == _SIGNATURE:
            return True
        offset = max(2 * offset, 512)
    return False


@contextmanager
def surveyed(stream: BinaryIO) -> Iterator[Survey]:
    with closing(open_stream(stream)) as file:
        yield Survey(file)


def has_odd_floats(path: str) -> bool:
    with suppress(OSError, KeyError, RuntimeError), local_stream(path) as stream:
        if is_hdf5(stream):
            with surveyed(stream) as survey:
                return survey.has_odd_floats
    return False  # netCDF will say what is wrong with it.
