"""The exceptions that users see, and the record of what is left to other libraries."""

import logging
from collections.abc import Callable
from functools import lru_cache

from fastchunk import _core

ChunkName = int | tuple[int, ...] | str

_LOGGER = logging.getLogger("fastchunk")


class DecodeError(ValueError):
    """A chunk is damaged, or decodes to the wrong size.

    Attributes:
        chunk: Its index, its position in the grid or its key in the store.
    """

    __module__ = "fastchunk"

    def __init__(self, message: str, chunk: ChunkName | None = None) -> None:
        super().__init__(message)
        self.chunk = chunk


class Unsupported(NotImplementedError):
    """Metadata names something that the core does not do. A source keeps this as its obstacle."""


class UnsupportedChunk(NotImplementedError):
    """A chunk turned out to be in a format that the core does not decode."""


def public_error(failure: _core.Failure, chunk: ChunkName, within: str = "") -> Exception:
    message = f"chunk {chunk} of {within}: {failure}" if within else f"chunk {chunk}: {failure}"
    if failure.errno:
        return OSError(failure.errno, message)
    return UnsupportedChunk(message) if failure.unsupported else DecodeError(message, chunk)


def is_logging() -> bool:
    return _LOGGER.isEnabledFor(logging.INFO)


def log_fallback(name: Callable[[], str], reason: str) -> None:
    if is_logging():
        _log_once(name(), reason)


@lru_cache(maxsize=4096)
def _log_once(name: str, reason: str) -> None:
    _LOGGER.info("%s is left to its own library: %s", name, reason)


def error_at_position(failure: _core.Failure, targets: _core.Targets, name: str) -> Exception:
    """For chunks that have no key."""
    return public_error(failure, tuple(targets.chunks[failure.chunk].tolist()), name)
