"""Versions for storage that has none of its own: a count of the writes made through fastchunk."""

import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

# Subjects that share a slot only cost each other their cached chunks.
_generations = [0] * 1024
_next = itertools.count(1)


def generation_of(subject: Hashable) -> int:
    """To be asked before the bytes are fetched."""
    return _generations[hash(subject) % len(_generations)]


@contextmanager
def changing(subject: Hashable) -> Iterator[None]:
    try:
        yield
    finally:
        _generations[hash(subject) % len(_generations)] = next(_next)
