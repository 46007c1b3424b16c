"""A pytest plugin: what xarray's own engines open is taken over, as fastchunk's engine does."""

from collections import Counter
from functools import wraps
from unittest import mock

import pytest
from xarray.backends import list_engines

import fastchunk.xarray
from fastchunk.xarray import _values, _variables


def taken_over(method):
    @wraps(method)
    def open_with_fastchunk(self, filename_or_obj, *arguments, **options):
        opened = method(self, filename_or_obj, *arguments, **options)
        groups = opened.values() if isinstance(opened, dict) else [opened]
        fastchunk.xarray._take_over(filename_or_obj, groups, fastchunk.xarray.Settings())
        return opened

    return open_with_fastchunk


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    counts, read = Counter(), _variables.LazyArray._read_natively

    def counted(*arguments):
        result = read(*arguments)
        counts["left to the library" if result is None else "native"] += 1
        return result

    _values.SMALL_VARIABLE = 0
    for engine in (type(list_engines()[name]) for name in ("zarr", "netcdf4", "h5netcdf")):
        engine.open_dataset = taken_over(engine.open_dataset)
        engine.open_groups_as_dict = taken_over(engine.open_groups_as_dict)
    with mock.patch.object(_variables.LazyArray, "_read_natively", counted):
        result = yield
    print(f"\nof {counts.total()} reads:")
    for reason, count in counts.most_common():
        print(f"{count:8}  {reason}")
    session.testsfailed += not counts["native"]
    return result
