"""Finds out whether a netCDF-3 file is whole. netCDF itself reads a missing end as zeros."""

import math
import os
from typing import BinaryIO

_SIZES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))  # by the code of the type


class _Header:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        version = stream.read(4)[3]
        self._count_size, self._offset_size = 8 if version == 5 else 4, 4 if version == 1 else 8

    def least_size(self) -> int:
        records = self._count()
        lengths = []
        for _ in self._items():
            self._skip_name()
            lengths.append(self._count())
        self._skip_attributes()
        ends: list[int] = []
        in_records: list[tuple[int, int]] = []
        for _ in self._items():
            self._skip_name()
            shape = [lengths[self._count()] for _ in range(self._count())]
            self._skip_attributes()
            size = _SIZES[self._number(4)] * math.prod(filter(None, shape))
            self._count()
            end = self._number(self._offset_size) + size
            if 0 in shape:
                in_records.append((end, size))
            else:
                ends.append(end)
        # The variables of a record are padded, unless there is only one.
        stride = sum(size if len(in_records) == 1 else size + -size % 4 for _, size in in_records)
        if 0 < records < 256**self._count_size - 1:  # The highest count means that it is unknown.
            ends += [end + (records - 1) * stride for end, _ in in_records]
        return max(ends, default=0)

    def _number(self, size: int) -> int:
        if len(stored := self._stream.read(size)) < size:
            raise EOFError
        return int.from_bytes(stored)

    def _count(self) -> int:
        return self._number(self._count_size)

    def _items(self) -> range:
        self._number(4)
        return range(self._count())

    def _skip(self, size: int) -> None:
        self._stream.seek(size + -size % 4, os.SEEK_CUR)

    def _skip_name(self) -> None:
        self._skip(self._count())

    def _skip_attributes(self) -> None:
        for _ in self._items():
            self._skip_name()
            self._skip(_SIZES[self._number(4)] * self._count())


def require_whole(stream: BinaryIO) -> None:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    try:
        needed = _Header(stream).least_size()
    except (EOFError, LookupError, OverflowError):
        raise OSError("its header is cut short or damaged") from None
    if size < needed:
        raise OSError(f"it is cut short: it has {size} bytes, but needs {needed}")
