"""Turns the hang of obstore in a forked child into an error."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import Any

from zarr.storage import ObjectStore

from fastchunk._storage.forks import may_be_forked
from fastchunk._storage.names import innermost

# obstore answers from memory within a millisecond, unless its threads stayed in the parent.
_SECONDS_TO_ANSWER = 3

_answers_in: set[int] = set()


async def require_usable(store: Any) -> None:
    if not may_be_forked() or os.getpid() in _answers_in:
        return
    if not isinstance(innermost(store), ObjectStore):
        return
    probe = sys.modules["obstore.store"].MemoryStore().head_async("")
    try:
        with suppress(FileNotFoundError):
            await asyncio.wait_for(probe, _SECONDS_TO_ANSWER)
    except TimeoutError:
        raise OSError(
            f"{store} cannot be used in a forked child, because the parent has used obstore; "
            "pass its URL instead, or start the process with 'spawn'"
        ) from None
    _answers_in.add(os.getpid())
