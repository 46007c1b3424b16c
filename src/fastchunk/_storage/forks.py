"""Imports modules lazily in a way that is safe across `fork`, and detects forked processes."""

# These two have hooks for forks. Imported first, they take their locks only after ours has run.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from threading import RLock, local
from types import ModuleType

_FIRST_PROCESS = os.getpid()

# A fork waits for this lock, because a child that is forked during another thread's import would
# deadlock when it imported the same module.
_importing = RLock()
_SECONDS_FOR_A_TRY, _MOST_TRIES = 0.05, 200
_held_for_fork = local()


def _before_fork() -> None:
    """Takes h5py's lock and ours together, but never keeps one while it waits long for the other.

    A thread may import with h5py's lock held, as within `visititems`, or need that lock during its
    import. The tries are limited, because h5py's own hook may have taken its lock before this one.
    """
    of_h5py = getattr(sys.modules.get("h5py._objects"), "phil", None)
    _held_for_fork.locks = ()
    for _ in range(_MOST_TRIES):
        with of_h5py or nullcontext():
            if _importing.acquire(timeout=_SECONDS_FOR_A_TRY):
                is_held = of_h5py is not None and of_h5py.acquire()
                _held_for_fork.locks = (_importing, of_h5py) if is_held else (_importing,)
                return
        time.sleep(0)


def _after_fork() -> None:
    for lock in _held_for_fork.locks:
        lock.release()


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(**hooks)


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@cache
def imported(module: str, extra: str = "") -> ModuleType:
    """Imports a module on first use. Calling this during another import could deadlock."""
    with _importing:
        return required(module, extra)


def required(module: str, extra: str) -> ModuleType:
    """Imports a module. If a dependency is missing, the error names the pip `extra` to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not extra:
            raise
        advice = f"this needs {error.name}: pip install 'fastchunk[{extra}]'"
        raise ModuleNotFoundError(advice, name=error.name) from error


def may_be_forked() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _FIRST_PROCESS or bool(
        multiprocessing and multiprocessing.parent_process()
    )
