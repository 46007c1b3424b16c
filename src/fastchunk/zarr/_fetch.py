"""Fetches from a store on its event loop, ahead of a thread that consumes the replies."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.buffer import Buffer
from zarr.core.sync import sync

from fastchunk.zarr._requests import Request
from fastchunk.zarr._threads import Caller

# Requested and not yet decoded. Two requests are always allowed, so that the two can overlap.
BYTES_IN_FLIGHT = 256 * 1024 * 1024
# A store in memory never yields to the loop, so this bounds how long it holds that up.
REQUESTS_IN_FLIGHT = 256


Reply = tuple[Request, NDArray[np.uint8] | None]


@contextmanager
def fetch(
    get: Callable[[Request], Awaitable[Buffer | None]],
    requests: Sequence[Request],
    caller: Caller | None,
) -> Iterator[Iterator[list[Reply]]]:
    """Yields batches of whatever has arrived. Without a caller, zarr's own loop fetches."""
    if not requests:
        yield iter(())
        return
    loop = sync(_running_loop()) if caller is None else caller.loop
    largest = max(request.size for request in requests)
    most = min(max(BYTES_IN_FLIGHT // max(largest, 1), 2), REQUESTS_IN_FLIGHT)
    allowance = asyncio.Semaphore(most)
    arrivals: SimpleQueue[Reply | BaseException] = SimpleQueue()
    waiting = iter(requests)
    if caller is not None:
        caller.gave_up.add_done_callback(lambda _: arrivals.put(asyncio.CancelledError()))

    async def get_in_turn() -> None:
        try:
            for request in waiting:
                await allowance.acquire()
                data = await get(request)
                arrivals.put((request, None if data is None else data.as_numpy_array()))
        except BaseException as error:  # cancellation too, or the consumer would wait for ever
            arrivals.put(error)

    async def get_all() -> None:
        concurrency = min(zarr.config.get("async.concurrency") or most, most, len(requests))
        await asyncio.gather(*(get_in_turn() for _ in range(concurrency)))

    def allow(count: int) -> None:
        for _ in range(count):
            allowance.release()

    def batches() -> Iterator[list[Reply]]:
        left = len(requests)
        while left:
            batch: list[Reply] = []
            # Taking at most half lets the rest of the allowance go on fetching.
            while not batch or (not arrivals.empty() and len(batch) < most // 2):
                arrival = arrivals.get()
                if isinstance(arrival, BaseException):
                    raise arrival
                batch.append(arrival)
            yield batch
            left -= len(batch)
            loop.call_soon_threadsafe(allow, len(batch))
            batch.clear()

    fetching = asyncio.run_coroutine_threadsafe(get_all(), loop)
    try:
        yield batches()
    finally:
        fetching.cancel()


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()
