"""Keeps conversions on different machines from writing to one URL, by a small object there."""

import json
import os
import socket
import time
import uuid
from contextlib import suppress
from threading import Event, Thread
from typing import Any

_SECONDS_TO_RENEW, SECONDS_TO_LAPSE = 15, 120


class Claim:
    """It lapses unless its holder renews it, or as soon as that process is known to be gone."""

    def __init__(self, system: Any, path: str) -> None:
        self._system, self.path, self._token = system, path, uuid.uuid4().hex
        self._has_ended = Event()
        self._renewer = Thread(target=self._renew, name="fastchunk", daemon=True)

    def take(self) -> bool:
        """The caller has excluded this process's other threads."""
        if (found := self._found()) is not None and found["token"] != self._token:
            if not _has_lapsed(found):
                return False
            self._system.rm_file(self.path)
        try:
            self._system.pipe_file(self.path, self._document(time.time()), mode="create")
        except OSError:
            if self._found() is None:
                raise
        return self.is_held()

    def keep(self) -> None:
        self._renewer.start()

    def is_held(self) -> bool:
        return bool((self._found() or {}).get("token") == self._token)

    def exists(self) -> bool:
        return self._found() is not None

    def release(self, *, leaves_mark: bool) -> None:
        """With `leaves_mark`, a lapsed claim stays, to say that what lies there is unfinished."""
        self._has_ended.set()
        if self._renewer.is_alive():
            self._renewer.join()
        if self.is_held() and leaves_mark:
            self._system.pipe_file(self.path, self._document(0))
        elif self.is_held():
            self._system.rm_file(self.path)

    def _renew(self) -> None:
        while not self._has_ended.wait(_SECONDS_TO_RENEW):
            with suppress(Exception):  # The claim is checked before anything is published.
                if self.is_held():
                    self._system.pipe_file(self.path, self._document(time.time()))

    def _document(self, renewed: float) -> bytes:
        holder = {"host": socket.gethostname(), "process": os.getpid(), "token": self._token}
        return json.dumps(holder | {"renewed": renewed}).encode()

    def _found(self) -> dict[str, Any] | None:
        try:
            return dict(json.loads(self._system.cat_file(self.path)))
        except FileNotFoundError:
            return None


def _has_lapsed(claim: dict[str, Any]) -> bool:
    if time.time() - claim["renewed"] > SECONDS_TO_LAPSE:
        return True
    if claim["host"] != socket.gethostname():
        return False
    return bool(claim["process"] == os.getpid() or not _is_running(claim["process"]))


def _is_running(process: int) -> bool:
    if os.name != "posix":  # Elsewhere, a signal of 0 would end the process.
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
