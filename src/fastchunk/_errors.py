"""The exceptions that users see."""

from fastchunk import _core

ChunkName = int | tuple[int, ...] | str


class DecodeError(ValueError):
    """A chunk is damaged, or decodes to the wrong size.

    `chunk` is its index, its position in the grid or its key in the store.
    """

    __module__ = "fastchunk"

    def __init__(self, message: str, chunk: ChunkName | None = None) -> None:
        super().__init__(message)
        self.chunk = chunk


class SelectionError(IndexError, ValueError):
    """An IndexError as in NumPy, and a ValueError like every other wrong argument."""


def public_error(failure: _core.Failure, chunk: ChunkName, within: str = "") -> Exception:
    _, cause, unsupported, errno = failure.args
    subject = f"chunk {chunk} of {within}" if within else f"chunk {chunk}"
    if errno:
        return OSError(errno, f"{subject}: {cause}")
    if unsupported:
        return NotImplementedError(f"{subject}: {cause}")
    return DecodeError(f"{subject}: {cause}", chunk)
