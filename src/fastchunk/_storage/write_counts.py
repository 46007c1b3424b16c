"""Counts this process's writes to an array, so that a cache of a remote store can notice them."""

import itertools
from collections.abc import Hashable

from fastchunk._storage import kept

_counts = itertools.count(1)


class WriteCount:
    """A `with` block is one write. A reader must note the count before it fetches any bytes."""

    def __init__(self) -> None:
        self.count = next(_counts)  # No other array has had this count.

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.count = next(_counts)


def writes_to(identity: Hashable) -> WriteCount:
    return kept.get(WriteCount, identity, WriteCount)
