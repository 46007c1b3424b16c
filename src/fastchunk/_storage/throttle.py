"""Bounds the requests that one call has under way, and backs off when the server asks for that."""

import asyncio
import errno
import re
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from time import monotonic
from typing import TypeVar

from fastchunk._storage.replies import seconds_between

Reply = TypeVar("Reply")

# A call gives up after this many pauses in a row, or rather than go this many seconds without a
# reply. Unless the server names a time, each pause is twice as long as the one before.
_MOST_PAUSES, _MOST_SECONDS, _FIRST_PAUSE = 8, 30, 0.05
# After this many seconds without a refusal, one more request is allowed at a time.
_CALM = 2
_BUSY = (429, 503)
# obstore gives the status only in its message.
_BUSY_IN_WORDS = re.compile("429 Too Many Requests|503 Service Unavailable")
# These errors of aiohttp and botocore say that a connection was dropped, as idle ones often are.
_DROPPED = {"ServerDisconnectedError", "ClientPayloadError", "IncompleteReadError"}


class Throttle:
    def __init__(self, most: int) -> None:
        self._most, self._withheld = max(most, 1), 0
        self._permits = asyncio.Semaphore(self._most)
        self._pauses = 0
        self._last_reply = self._resumes = self._last_change = monotonic()

    async def request(self, send: Callable[[], Awaitable[Reply]]) -> Reply:
        """Awaits `send()`, and calls it again if the server is busy."""
        was_dropped = False
        while True:
            await self._permits.acquire()
            permits = 1
            try:
                while (pause := self._resumes - monotonic()) > 0:
                    await asyncio.sleep(pause)
                sent = monotonic()
                reply = await send()
            except Exception as error:
                if type(error).__name__ in _DROPPED and not was_dropped:
                    was_dropped = True
                    continue
                if not (_is_busy(error) and self._pause_after(error, sent)):
                    raise
                if self._withheld < self._most - 1:
                    permits, self._withheld = 0, self._withheld + 1
            else:
                self._pauses, self._last_reply = 0, monotonic()
                if self._withheld and self._last_reply - self._last_change > _CALM:
                    permits, self._withheld, self._last_change = 2, self._withheld - 1, monotonic()
                return reply
            finally:
                for _ in range(permits):
                    self._permits.release()

    def _pause_after(self, error: Exception, sent: float) -> bool:
        """Makes all requests pause. Returns False if the call should give up instead."""
        if sent < self._last_change:  # The refusal of another request has started a pause already.
            return True
        asked = str((getattr(error, "headers", None) or {}).get("Retry-After", ""))
        pause = int(asked) if asked.isdecimal() else seconds_between(formatdate(), asked)
        self._last_change = monotonic()
        resumes = self._last_change + max(pause, _FIRST_PAUSE * 2**self._pauses)
        self._pauses += 1
        if self._pauses > _MOST_PAUSES or resumes - self._last_reply > _MOST_SECONDS:
            return False
        self._resumes = resumes
        return True


def _is_busy(error: Exception) -> bool:
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return (
        status in _BUSY
        or getattr(error, "errno", None) == errno.EBUSY  # This is how s3fs reports SlowDown.
        or bool(_BUSY_IN_WORDS.search(str(error)))
    )
