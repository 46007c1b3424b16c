"""Defines the exceptions that users see, and logs each fallback to another library."""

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


class NoArrayError(FileNotFoundError, ValueError):
    """This has the same bases as zarr's error for a path without an array."""


class NotNative(NotImplementedError):
    """fastchunk cannot do this itself, and the message says why.

    A failure of the system is never reported this way, because it is no reason to fall back.
    """


def public_error(failure: _core.Failure, chunk: ChunkName, within: str = "") -> Exception:
    message = f"chunk {chunk} of {within}: {failure}" if within else f"chunk {chunk}: {failure}"
    if failure.errno:
        return OSError(failure.errno, message)
    return NotNative(message) if failure.unsupported else DecodeError(message, chunk)


def error_at_position(failure: _core.Failure, targets: _core.Targets, name: str) -> Exception:
    """Names the chunk by its position in the grid, for formats whose chunks have no key."""
    return public_error(failure, tuple(targets.chunks[failure.chunk].tolist()), name)


def fall_back(name: Callable[[], str], obstacle: NotNative, strict: bool = False) -> None:
    """Logs why the caller is about to use the array's library. With `strict`, raises instead."""
    if strict:
        raise obstacle
    if _LOGGER.isEnabledFor(logging.INFO):
        _log_once(name(), str(obstacle))


@lru_cache(maxsize=4096)
def _log_once(name: str, reason: str) -> None:
    _LOGGER.info("%s is left to its own library: %s", name, reason)
