"""Defines `convert`, which converts whole datasets between netCDF and Zarr."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from fastchunk._progress import progress_bar
from fastchunk._storage.forks import imported


def convert(
    sources: Any,
    target: "str | os.PathLike[str]",
    *,
    chunks: Mapping[str, int] | str | None = None,
    shards: Mapping[str, int] | str | None = None,
    compression: str | None = None,
    variables: Iterable[str] | str | None = None,
    along: str | None = None,
    select: Mapping[str, Any] | str | None = None,
    append: bool = False,
    memory: int | str | None = None,
    threads: int | None = None,
    scratch: "str | os.PathLike[str] | None" = None,
    progress: bool = False,
    overwrite: bool = False,
    client: Any = None,
) -> None:
    """Converts, joins and rechunks netCDF files and Zarr stores, within a budget of memory.

    The stored numbers stay as they are, unless the files are packed differently. The target appears
    only when it is complete, has been checked, and is on the disk.

    Args:
        sources: A path, a URL or a pattern, or a list of them. A list keeps its order, and a
            pattern's files are ordered by their coordinates. It may also be an `xarray.Dataset`.
        target: A path or a URL. A name that ends in `.zarr` gives Zarr v3, and `.nc` netCDF-4.
        chunks: A length for each named dimension, with -1 for the whole, as a mapping or as text
            such as "time=-1,lat=16". Other dimensions keep the source's.
        shards: The same, for the shards of a Zarr target.
        compression: "zstd", "deflate", "blosc-lz4", "blosc-zstd" or "none", with an optional level
            as in "zstd:3". The default is "blosc-zstd:1" for Zarr, and deflate for netCDF.
        variables: The names of those to convert, which bring their coordinates along.
        along: The dimension along which several sources are joined. By default it is the unlimited
            one, or the only one whose coordinates differ.
        select: A range of labels for each named dimension, with both ends included, as a mapping
            to slices or as text such as "time=2020-01..2020-06,lat=30..60".
        append: Add to a Zarr target, whose labels the sources must continue.
        memory: The most that the call adds to the process, in bytes or as text such as "2GB". By
            default it is a quarter of what the machine or the cgroup allows.
        threads: The most threads to use, this one included.
        scratch: The folder for a pass through temporary storage, where that is faster than reading
            the sources several times. By default it is the one that holds the target.
        progress: Show a progress bar, if standard error is a terminal.
        overwrite: Replace a target that exists, once the new one is complete.
        client: A `dask.distributed.Client`, whose workers then copy the variables to a Zarr
            target. `memory` is then the budget of each task.

    Raises:
        TypeError, ValueError: An argument is wrong, the sources do not fit together, or `memory` is
            too small. Nothing has been written.
        DecodeError, OSError: A source is damaged, or storage failed. No target is left, and an old
            one is as it was. If replacing one at a URL fails, the error says where the new one is.
    """
    jobs = imported("fastchunk._convert.job", "xarray")
    request = jobs.Request(
        sources,
        target,
        chunks=chunks,
        shards=shards,
        compression=compression,
        variables=variables,
        along=along,
        select=select,
        append=append,
        memory=memory,
        threads=threads,
        scratch=scratch,
        overwrite=overwrite,
        client=client,
    )
    with progress_bar(is_wanted=progress) as bar:
        jobs.Job(request, bar).run()
