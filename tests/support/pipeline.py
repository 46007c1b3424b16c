"""Tells which path the pipeline took."""

from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest import mock

import pytest
import zarr

import fastchunk.zarr
from fastchunk.zarr import _pipeline


@contextmanager
def counting_calls():
    """Counts the reads and writes of a store that were native, and the reasons for the rest."""
    counts = Counter()

    def counted(name, label):
        method = getattr(fastchunk.zarr.Pipeline, name)

        async def count(*arguments):
            result = await method(*arguments)
            counts[label] += 1
            return result

        return mock.patch.object(fastchunk.zarr.Pipeline, name, count)

    with (
        counted("_read_natively", "native"),
        counted("_write_natively", "native write"),
        mock.patch.object(_pipeline, "fall_back", lambda _, why: counts.update([str(why)])),
    ):
        yield counts


def piped(array):
    """The same stored array, opened with the pipeline."""
    with fastchunk.zarr.enable():
        return zarr.open_array(
            array.store, path=array.path, mode="r+" if not array.read_only else "r"
        )


def read_piped(array, selection=...):
    """Through the pipeline, which must do the read itself."""
    with counting_calls() as counts:
        result = piped(array).oindex[selection]
    assert counts == {"native": 1}
    return result


readers = pytest.mark.parametrize(
    "read", [partial(fastchunk.read, strict=True), read_piped], ids=["read", "pipeline"]
)
