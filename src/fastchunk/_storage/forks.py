"""Imports modules lazily in a way that is safe across `fork`, and detects forked processes."""

import os
import sys
from functools import cache
from importlib import import_module
from threading import RLock
from types import ModuleType

_FIRST_PROCESS = os.getpid()

# A fork waits for this lock, because a child that is forked during another thread's import would
# deadlock when it imported the same module.
_importing = RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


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
