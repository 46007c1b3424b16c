"""A pytest plugin: what xarray's own engines open is taken over, as fastchunk's engine does."""

from collections import Counter
from functools import wraps
from unittest import mock

import numpy as np
import pytest

from fastchunk.xarray import _internals, _variables


def taken_over(method):
    @wraps(method)
    def open_with_fastchunk(*arguments, **options):
        opened = method(*arguments, **options)
        _variables.take_over(opened.values() if isinstance(opened, dict) else [opened])
        return opened

    return open_with_fastchunk


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    counts, read = Counter(), _variables.LazyArray._read

    def counted(*arguments):
        result = read(*arguments)
        counts["native" if isinstance(result, np.ndarray) else result or "a small index"] += 1
        return result

    for engine in map(_internals.ENGINES.get, ("zarr", "netcdf4", "h5netcdf")):
        engine.open_dataset = taken_over(engine.open_dataset)
        engine.open_groups_as_dict = taken_over(engine.open_groups_as_dict)
    with mock.patch.object(_variables.LazyArray, "_read", counted):
        result = yield
    print(f"\nof {counts.total()} reads:")
    for reason, count in counts.most_common():
        print(f"{count:8}  {reason}")
    session.testsfailed += not counts["native"]
    return result
