"""A progress bar that keeps moving, however long one step of the work takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from threading import Event, Thread
from typing import Any

from fastchunk._storage.forks import imported

_SECONDS_PER_FRAME = 0.2


class Progress:
    """The work sets these fields, and another thread draws them."""

    def __init__(self) -> None:
        self.stage, self.total, self.done = "", 0, 0
        self.under_way: Callable[[], int] = int  # what a native call has done so far

    def advance(self, size: int) -> None:
        self.done += size


@contextmanager
def progress_bar(*, is_wanted: bool) -> Iterator[Progress]:
    """Shows nothing unless standard error is a terminal."""
    progress = Progress()
    bar = is_wanted and imported("tqdm").tqdm(total=1, unit="B", unit_scale=True, disable=None)
    if bar is False or bar.disable:
        yield progress
        return
    has_ended = Event()
    drawer = Thread(target=_draw, args=(bar, progress, has_ended), name="fastchunk", daemon=True)
    drawer.start()
    try:
        yield progress
        progress.stage, progress.done, progress.under_way = "done", progress.total, int
    finally:
        has_ended.set()
        drawer.join()


def _draw(bar: Any, progress: Progress, has_ended: Event) -> None:
    with bar:
        for spoke in cycle("|/-\\"):
            is_last = has_ended.wait(_SECONDS_PER_FRAME)
            bar.total = max(progress.total, 1)
            bar.n = min(progress.done + progress.under_way(), bar.total)
            bar.set_description_str(progress.stage if is_last else f"{spoke} {progress.stage}")
            if is_last:
                return
