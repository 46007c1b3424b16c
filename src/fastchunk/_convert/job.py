"""Runs one conversion, which is checked and planned before anything is written."""

import math
import os
import posixpath
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fastchunk._api.adapt import checked_threads
from fastchunk._convert.files import expand, local_path, read_files
from fastchunk._convert.joining import dimensions_of, join
from fastchunk._convert.netcdf_target import NetcdfTarget
from fastchunk._convert.options import Compression, layout_of, lengths_in
from fastchunk._convert.targets import Contents, Layout, Target
from fastchunk._convert.zarr_target import ZarrTarget
from fastchunk._copy.cluster import move_on_cluster
from fastchunk._copy.moving import move_here
from fastchunk._copy.parts import ArrayPart, Joined, SourcesInUse, encoding_of
from fastchunk._copy.plan import Budget, Chunking, Plan, least_room
from fastchunk._copy.running import describe, plan_for, progress_bar, run_plan, scratch_folder


class Job:
    def __init__(
        self,
        sources: Any,
        target: "str | os.PathLike[str]",
        *,
        chunks: Any = None,
        shards: Any = None,
        compression: str | None = None,
        variables: Iterable[str] | str | None = None,
        along: str | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        scratch: "str | os.PathLike[str] | None" = None,
        overwrite: bool = False,
        client: Any = None,
    ) -> None:
        self.target = _target_at(local_path(target))
        is_zarr = isinstance(self.target, ZarrTarget)
        if not is_zarr and (shards or client is not None):
            raise ValueError(f"{'shards' if shards else 'client'} needs a Zarr target")
        chosen = Compression.named(compression or self.target.usual_compression)
        budget = Budget.of(memory, checked_threads(threads))
        # With a cluster, scratch storage is used only if the user names a folder, because the
        # workers may have no other folder in common.
        is_usable = client is None or scratch is not None
        self._scratch = scratch_folder(scratch, self.target.folder) if is_usable else None
        self._mover = move_here if client is None else partial(move_on_cluster, client)
        matches = expand(sources)
        self.sources = list(chain.from_iterable(matches))
        self._require_free = partial(self.target.require_free, self.sources, overwrite=overwrite)
        self._require_free()

        with _quietly():
            room = budget.for_indexes // 2
            self._files, large = read_files(self.sources, _names_in(variables), room)
            dimensions = dimensions_of(self._files[0])
            chunks = lengths_in("chunks", chunks, dimensions)
            shards = lengths_in("shards", shards, dimensions)
            joined, self._large = join(self._files, list(map(len, matches)), large, along, budget)
        layout = partial(layout_of, chunks=chunks, shards=shards, may_keep_shards=is_zarr)
        layouts = {path: Layout(*layout(posixpath.basename(path), v)) for path, v in joined.items()}
        fills = {path: _fill_of(source) for path, source in self._large.items()}
        first = self._files[0]
        self._contents = Contents(first.attributes, first.unlimited, joined, layouts, fills, chosen)
        self.target.require_fit(self._contents)
        self._budget = budget
        # The variable that needs the most memory is planned first. If the budget is too small, the
        # error then states a budget that is enough for all variables.
        neediest_first = sorted(self._large, key=self._least_room, reverse=True)
        self._plans = {path: self._plan(path) for path in neediest_first}

    def _target_chunking(self, path: str) -> Chunking:
        size, (chunks, shards) = self._large[path].dtype.itemsize, self._contents.layouts[path]
        is_streamed = isinstance(self.target, ZarrTarget) and self.target.folder and not shards
        return Chunking(chunks, shards or chunks, size, copies=0 if is_streamed else 1)

    def _least_room(self, path: str) -> int:
        source = self._large[path]
        return least_room(source.shape, source.chunking(), self._target_chunking(path))

    def _plan(self, path: str) -> Plan:
        try:
            return plan_for(
                self._large[path], self._target_chunking(path), self._budget, self._scratch
            )
        except ValueError as error:
            raise ValueError(f"{path[1:]}: {error}") from None

    def describe(self) -> Iterator[str]:
        kind, level = self._contents.compression
        yield f"{self.target.location}, compression {kind}{f':{level}' if level else ''}"
        for path, variable in self._contents.variables.items():
            chunks, shards = self._contents.layouts[path]
            stored = f"chunks of {chunks}" + (f" in shards of {shards}" if shards else "")
            yield f"{path[1:]}: {dict(variable.sizes)} {variable.dtype}, {stored}"
            if path in self._plans:
                yield f"  {describe(self._plans[path])}"

    def run(self, *, progress: bool) -> None:
        total = sum(math.prod(one.shape) * one.dtype.itemsize for one in self._large.values())
        with (
            _quietly(),
            self.target.building(self._contents, self._check) as array_at,
            progress_bar(total, is_wanted=progress) as report,
        ):
            for path, plan in self._plans.items():
                source, goal = self._large[path], ArrayPart(array_at(path))
                run_plan(plan, source, goal, self._budget, self._scratch, self._mover, report)

    def _check(self) -> None:
        for file in self._files:
            file.require_unchanged()
        if self.target.folder is not None:  # Another program may have made it meanwhile.
            self._require_free()


def _target_at(location: str) -> Target:
    name = location.rstrip("/").lower()
    if not name.endswith((".zarr", ".nc", ".nc4")):
        raise ValueError(f"the target's name must end in .zarr or .nc, unlike {location}")
    return (ZarrTarget if name.endswith(".zarr") else NetcdfTarget)(location)


def _names_in(variables: Iterable[str] | str | None) -> list[str] | None:
    if variables is None:
        return None
    given = variables.split(",") if isinstance(variables, str) else variables
    if not (names := [name.strip() for name in given if name.strip()]):
        raise ValueError("variables names none")
    return names


def _fill_of(source: Joined) -> Any:
    with closing(SourcesInUse(1, 0)) as in_use:
        encoding = encoding_of(source.parts[0].source(in_use))
    if encoding is None:
        return None
    stored = np.frombuffer(encoding.fill or bytes(encoding.dtype.itemsize), encoding.dtype)
    return stored.astype(source.dtype)[0]


@contextmanager
def _quietly() -> Iterator[None]:
    """Suppresses warnings about format choices that `convert` makes, rather than its user."""
    with warnings.catch_warnings():
        for message in ".*[Cc]onsolidated metadata", ".*not have a Zarr V3 specification":
            warnings.filterwarnings("ignore", message)
        yield
