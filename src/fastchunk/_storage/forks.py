"""What a forked child must know, and must not inherit half done."""

import os
import sys
from functools import cache
from importlib import import_module
from threading import RLock
from types import ModuleType

_FIRST_PROCESS = os.getpid()

# A child that is forked in the middle of another thread's import would wait for that for ever.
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
    """`extra` is the one that installs what the module needs."""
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
