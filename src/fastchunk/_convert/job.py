"""Runs one conversion, which is checked and planned before anything is written."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import xarray

from fastchunk._convert import from_dask, netcdf_target, sparse, watching, zarr_target
from fastchunk._convert.appending import Append
from fastchunk._convert.forgotten_target import require_no_source
from fastchunk._convert.from_xarray import describe_xarray, with_packing
from fastchunk._convert.options import Compression, layout_of, lengths_in, names_in
from fastchunk._convert.publishing import publisher_for
from fastchunk._convert.target import Target
from fastchunk._copy.chunking import chunking_of
from fastchunk._copy.destinations import ArrayDestination, Destination
from fastchunk._copy.moving import move_on_cluster
from fastchunk._copy.plan import Budget, Plan, least_room
from fastchunk._copy.running import Copier, describe, scratch_folder
from fastchunk._datasets.description import Description
from fastchunk._datasets.joining import combine
from fastchunk._datasets.locations import expand, is_pattern, is_url, location_of
from fastchunk._datasets.selecting import ranges_in, selected
from fastchunk._datasets.sources import open_all, with_only
from fastchunk._plan.boxes import Box, lengths_of
from fastchunk._plan.queries import Indices
from fastchunk._progress import Progress


@dataclass
class Request:
    """The arguments of `convert`."""

    sources: Any
    target: Any
    chunks: Any = None
    shards: Any = None
    compression: str | None = None
    variables: Any = None
    along: str | None = None
    select: Any = None
    append: bool = False
    memory: int | str | None = None
    threads: int | None = None
    scratch: Any = None
    overwrite: bool = False
    client: Any = None
    is_typed: bool = False  # On a command line, the target may have been forgotten.


class Job:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress = request, progress
        self.publisher = publisher = publisher_for(location_of(request.target))
        _require_compatible(request, is_zarr=publisher.is_zarr)
        usual = (zarr_target if publisher.is_zarr else netcdf_target).USUAL_COMPRESSION
        self._compression = Compression.named(request.compression or usual)
        self._names, self._ranges = names_in(request.variables), ranges_in(request.select)
        self._copier = Copier(Budget.of(request.memory, request.threads), None, progress)
        # A cluster's workers may have no folder in common, unless the user names one.
        if request.client is None or request.scratch is not None:
            self._copier.scratch = scratch_folder(request.scratch, publisher.folder)
        if request.client is not None:
            self._copier.mover = partial(move_on_cluster, request.client)
        self._checks: list[Callable[[], None]] = []
        self._slabs: dict[str, list[Box]] = {}  # for the variables of which little is stored
        self._notes: list[str] = []
        self.sources: list[str] = []

    def run(self, *, is_dry: bool = False) -> list[str]:
        """With `is_dry`, this writes nothing, and returns the plan in words."""
        request, progress = self._request, self._progress
        is_dataset = isinstance(request.sources, xarray.Dataset | xarray.DataArray)
        matches = [] if is_dataset else expand(request.sources)
        self.sources = list(chain.from_iterable(matches))
        self.publisher.require_apart_from(self.sources or _files_behind(request.sources))
        with nullcontext() if is_dry else self.publisher.claimed():
            if not request.append:
                self.publisher.require_free(overwrite=request.overwrite)
            dataset, along = self._of_dataset() if is_dataset else self._of_files(matches)
            progress.stage = "planning"
            self._target = target = self._target_for(dataset, along)
            # The variable that needs the most memory is planned first. If the budget is too small,
            # the error then states one that is enough for all.
            neediest_first = sorted(target.values, key=self._least_room, reverse=True)
            self._plans = {path: self._plan(path) for path in neediest_first}
            if is_dry:
                return [*self._notes, *self._described(dataset)]
            for note in self._notes:
                logging.getLogger("fastchunk").warning(note)
            progress.stage, progress.total = "copying", sum(map(self._size_of, target.values))
            target.write(self._copy, self._check_sources)
        return []

    def _of_files(self, matches: list[list[str]]) -> tuple[Description, str | None]:
        def note_one() -> None:
            self._progress.stage = f"opening {next(numbers)} of {len(self.sources)}"

        request, numbers = self._request, iter(range(1, len(self.sources) + 1))
        self._progress.stage = "opening"
        states = {one: watching.state_of(one) for one in self.sources if not is_url(one)}
        opened = open_all(matches, self._copier.budget.for_indexes, None, note_one)
        for (description, file), location in zip(chain(*opened), self.sources, strict=True):
            if file is None:
                state = states.get(location) or watching.state_of(location)
                self._checks.append(partial(watching.require_state, description.location, state))
            else:
                self._checks.append(file.require_unchanged)
        files = [[one.description for one in own] for own in opened]
        is_last_alike = (opened[-1][-1].file is None) == self.publisher.is_zarr
        if (
            request.is_typed
            and request.overwrite
            and is_last_alike
            and not is_pattern(request.sources[-1])
        ):
            require_no_source(self.publisher.location, list(chain(*files)), request.along)
        self._progress.stage = "comparing"
        dataset, along, unpacked = combine(self._narrowed(files), request.along)
        self._notes += [
            f"{path[1:]} is packed differently from file to file, so it is unpacked to "
            f"{dataset.variables[path].dtype}"
            for path in unpacked
        ]
        return selected(dataset, self._ranges), along

    def _of_dataset(self) -> tuple[Description, str | None]:
        given = self._request.sources
        given = given.to_dataset() if isinstance(given, xarray.DataArray) else given
        dataset = describe_xarray(given, self._copier.budget.for_indexes)
        dataset = selected(self._narrowed([[dataset]])[0][0], self._ranges)
        if not self._request.append:
            dataset = with_packing(dataset, given, is_zarr=self.publisher.is_zarr)
        return dataset, self._request.along

    def _narrowed(self, files: list[list[Description]]) -> list[list[Description]]:
        files = files if self._names is None else with_only(files, self._names)
        for file in chain(*files):
            for path, reason in file.obstacles.items():
                advice = "" if path in file.groups else "; choose the others with `variables`"
                raise ValueError(
                    f"{path[1:] or 'the root'} in {file.location} {reason}, "
                    f"and cannot be converted{advice}"
                )
        return files

    def _target_for(self, dataset: Description, along: str | None) -> Target:
        request, is_zarr = self._request, self.publisher.is_zarr
        if request.append:
            return Append(self.publisher, dataset, along)
        dataset = (zarr_target.fitted_to_zarr if is_zarr else netcdf_target.fitted_to_netcdf)(
            dataset
        )
        chunks = lengths_in("chunks", request.chunks, dataset.dims())
        shards = lengths_in("shards", request.shards, dataset.dims())
        layouts = {
            p: layout_of(dataset, p, chunks, shards, is_zarr=is_zarr) for p in dataset.variables
        }
        kind = zarr_target.ZarrTarget if is_zarr else netcdf_target.NetcdfTarget
        return kind(self.publisher, dataset, layouts, self._compression, request.overwrite)

    def _least_room(self, path: str) -> int:
        source = self._target.values[path]
        return least_room(source.shape, chunking_of(source), self._target.chunking(path))

    def _plan(self, path: str) -> Plan:
        source, chunking = self._target.values[path], self._target.chunking(path)
        if self._is_for_dask(path):
            return Plan(())
        boxes = sparse.stored_chunks(source, self._target.fill_of(path))
        if boxes is None:
            sparse.require_stored_enough(path, source.nbytes, self.sources)
        elif not any(len(starts) for starts, _ in boxes):
            self._slabs[path] = []
            return Plan(())
        try:
            plan = self._copier.plan(source, chunking, may_use_scratch=boxes is None)
        except ValueError as error:
            raise ValueError(f"{path[1:]}: {error}") from None
        if boxes is not None:
            self._slabs[path] = sparse.slabs_over(boxes, source.shape, plan.passes[0].slab)
        return plan

    def _is_for_dask(self, path: str) -> bool:
        return self._request.client is None and from_dask.can_be_stored(self._target.values[path])

    def _size_of(self, path: str) -> int:
        source = self._target.values[path]
        if path not in self._slabs:
            return source.nbytes
        return sum(math.prod(lengths_of(box)) for box in self._slabs[path]) * source.dtype.itemsize

    def _copy(self, path: str, destination: Destination) -> list[Indices]:
        source = self._target.values[path]
        if not self._is_for_dask(path):
            return self._copier.run(self._plans[path], source, destination, self._slabs.get(path))
        if isinstance(destination, ArrayDestination):
            destination.array.omit_empty_chunks()
        return from_dask.store(self._copier, source, destination, self._target.chunking(path))

    def _check_sources(self) -> None:
        self._progress.stage = "checking and publishing"
        for check in self._checks:
            check()

    def _described(self, dataset: Description) -> Iterator[str]:
        kind, level = self._compression
        how = (
            "appending"
            if self._request.append
            else f"compression {kind}{f':{level}' if level else ''}"
        )
        yield f"{self.publisher.location}, {how}"
        for path, values in self._target.values.items():
            chunks, shards = self._target.layouts[path]
            stored = f"chunks of {chunks}" + (f" in shards of {shards}" if shards else "")
            variable = dataset.variables[path]
            sizes = dict(zip(variable.dims, variable.values.shape, strict=True))
            yield f"{path[1:]}: {sizes} {values.dtype}, {stored}"
            yield f"  {describe(self._plans[path])}"


def _require_compatible(request: Request, *, is_zarr: bool) -> None:
    for name in "shards", "client", "append":
        if getattr(request, name) not in (None, False, {}, "") and not is_zarr:
            raise ValueError(f"{name} needs a Zarr target")
    for name in "overwrite", "chunks", "shards", "compression":
        if request.append and getattr(request, name):
            raise ValueError(
                f"`append` keeps the target and how it is stored, so it takes no {name}"
            )


def _files_behind(dataset: Any) -> list[str]:
    """Returns the files that xarray says a dataset was opened from."""
    variables = getattr(dataset, "variables", {}).values()
    named = (owner.encoding.get("source") for owner in (dataset, *variables))
    return [location_of(name) for name in named if isinstance(name, str)]
