"""Defines `reduce` and `histogram`, which compute on each block while it is in the cache."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastchunk._api.array import Array
from fastchunk._parts.arrays import ArrayPart, part_for
from fastchunk._parts.part import Part
from fastchunk._progress import progress_bar
from fastchunk._reduce.histogram import counts_and_edges
from fastchunk._reduce.request import request_for
from fastchunk._reduce.running import Runner
from fastchunk._sources.adapt import checked_threads, with_source

Result = TypeVar("Result")


def reduce(
    source: Any,
    how: str | Iterable[str],
    axis: int | tuple[int, ...] | None = None,
    *,
    selection: Any = ...,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    skipna: bool = False,
    ddof: float = 0,
    threads: int | None = None,
    strict: bool = False,
    progress: bool = False,
    client: Any = None,
) -> Any:
    """Works out sums, means, extremes or spreads of a stored array, without making the array.

    Args:
        source: What `read` takes, or an array that `open` has returned.
        how: "sum", "mean", "min", "max", "std", "var", or "count" of the values that are not NaN.
            A list gives a tuple of results, in one pass.
        axis: The axes to reduce, among those that `selection` leaves. None means all.
        selection: As in `read`.
        groups: For each index of the first axis that `axis` names, its group's number, or -1 to
            leave it out. That axis stays in the result, with one entry for each group.
        weights: For sums, means and spreads, an array that broadcasts to the selection. Booleans
            make a mask. What a masked array hides has the weight 0.
        skipna: Leave out NaN, as `np.nansum` and its like do.
        ddof: What is taken from the count, or from the sum of the weights, to divide a spread by.
        threads: The most threads to use, this one included.
        strict: Raise `NotImplementedError` rather than have the source's library read the values.
        progress: Show a progress bar, if standard error is a terminal.
        client: A `dask.distributed.Client`, whose workers then reduce parts of the array.

    Returns:
        What NumPy would, in shape and dtype. Sums of integers are exact, or wrap as NumPy's do.
            Floats are added in float64. The bits are the same for any number of threads.

    Raises:
        TypeError, ValueError, IndexError: An argument is wrong. Nothing has been read.
        DecodeError: A chunk is damaged.
    """
    hows = [how] if isinstance(how, str) or not isinstance(how, Iterable) else list(how)

    def answers(part: Part, runner: Runner) -> list[Any]:
        return runner.answers(
            request_for(part, hows, axis, selection, groups, weights, skipna, ddof)
        )

    results = _run(source, answers, Runner(threads, strict, client), progress)
    return results[0] if isinstance(how, str) else tuple(results)


def histogram(
    source: Any,
    bins: int | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    *,
    selection: Any = ...,
    threads: int | None = None,
    strict: bool = False,
    progress: bool = False,
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Returns the counts and the edges that `np.histogram` would, without making the array.

    Args:
        source: As in `reduce`, as are the keywords.
        bins: A number of bins of equal width, or a list of edges.
        range: The first and the last edge. Finding them takes a pass of its own, except for
            integers of up to 16 bits.
    """

    def counts(part: Part, runner: Runner) -> tuple[NDArray[np.intp], NDArray[Any]]:
        return counts_and_edges(
            request_for(part, ["min", "max"], None, selection), bins, range, runner
        )

    return _run(source, counts, Runner(threads, strict), progress)


def _run(
    source: Any, use: Callable[[Part, Runner], Result], runner: Runner, progress: bool
) -> Result:
    def of_opened(reader: Any) -> Any:
        runner.threads, runner.strict = (
            runner.threads or reader.threads,
            runner.strict or reader.strict,
        )
        return use(ArrayPart(reader.source), runner)

    runner.threads = checked_threads(runner.threads)
    with progress_bar(is_wanted=progress) as runner.progress:
        if isinstance(source, Array):
            return cast(Result, source._read(of_opened))
        if isinstance(source, np.ndarray) and not np.ma.isMaskedArray(source):
            return use(part_for(source), runner)
        return with_source(source, lambda array: use(ArrayPart(array), runner))
