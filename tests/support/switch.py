"""Looks inside the h5py switch."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from fastchunk._sources.hdf5.routing import Routing
from fastchunk.h5py import _calls


@contextmanager
def gate_open():
    """Even the smallest calls are then native, if they can be."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(_calls, LEAST_WRITE=1))
        changes = {
            "favours_h5py_to_read": lambda *_, **__: False,
            "is_kept_by_hdf5": lambda *_: False,
            "favours_h5py_to_write": lambda *_: False,
        }
        stack.enter_context(mock.patch.multiple(Routing, **changes))
        yield


@contextmanager
def counting_native_calls():
    counts, read, write = Counter(), _calls.read, _calls.write

    def counted_read(*arguments):
        if (result := read(*arguments)) is not None:
            counts["native read"] += 1
        return result

    def counted_write(*arguments):
        if is_done := write(*arguments):
            counts["native write"] += 1
        return is_done

    with mock.patch.multiple(_calls, read=counted_read, write=counted_write):
        yield counts
