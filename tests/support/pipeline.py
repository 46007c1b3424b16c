"""Tells which path the pipeline took."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import zarr

import fastchunk.zarr


@contextmanager
def counting_reads():
    """Counts the reads of a store that were native, and the reasons for the rest."""
    counts = Counter()
    read_natively = fastchunk.zarr.Pipeline._read_natively

    def counted(*arguments):
        try:
            results = read_natively(*arguments)
        except NotImplementedError as reason:
            counts[str(reason)] += 1
            raise
        counts["native"] += 1
        return results

    with mock.patch.object(fastchunk.zarr.Pipeline, "_read_natively", counted):
        yield counts


def piped(array):
    """The same stored array, opened with the pipeline."""
    with fastchunk.zarr.enable():
        return zarr.open_array(
            array.store, path=array.path, mode="r+" if not array.read_only else "r"
        )


def read_piped(array, selection=...):
    """Through the pipeline, which must do the read itself."""
    with counting_reads() as counts:
        result = piped(array).oindex[selection]
    assert counts == {"native": 1}
    return result
