"""Checks the memory that a caller gives to be read into."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._plan.encoding import Shape


def lent_by(out: Any) -> NDArray[Any]:
    """Returns the writable memory of an array, a buffer or a tensor."""
    if isinstance(out, np.ndarray):
        view = np.asarray(out)
    elif hasattr(out, "__dlpack__"):
        view = _exported_by(out)
        # Try `np.asarray` too, because DLPack before version 1 cannot mark memory as writable.
        if not view.flags.writeable and np.may_share_memory(other := np.asarray(out), view):
            view = other
    else:
        try:
            view = np.asarray(memoryview(out))
        except TypeError:
            raise TypeError(
                f"out must lend its memory, and a {type(out).__name__} cannot"
            ) from None
    if not view.flags.writeable:
        raise ValueError("out is read-only")
    require_distinct_elements(view)
    return view


def _exported_by(tensor: Any) -> NDArray[Any]:
    """Returns a view of the tensor's memory through DLPack.

    Raises ValueError if only a copy is available, because writes to it would not reach the tensor.
    """
    try:
        return np.from_dlpack(tensor, copy=False)
    except BufferError as error:
        raise ValueError(f"out does not lend its memory: {error}") from error
    except TypeError:  # The tensor, or NumPy, is too old to know that keyword.
        view = np.from_dlpack(tensor)
    if view.size and not np.may_share_memory(view, np.from_dlpack(tensor)):
        raise ValueError("out does not lend its memory, but exports a copy")
    return view


def require_distinct_elements(out: NDArray[Any]) -> None:
    if out.flags.forc:
        return
    # It is enough to compare index 0 with the rest, one axis at a time. Any two elements that
    # overlap can be shifted together until one has index 0 on the first axis where they differ, and
    # both have index 0 on the axes before it.
    view = np.asarray(out)
    while view.ndim and view.size:
        if np.shares_memory(view[:1], view[1:]):
            raise ValueError("elements of out overlap each other")
        view = view[0, ...]


def require_shape(out: NDArray[Any], shape: Shape) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, expected {shape}")
