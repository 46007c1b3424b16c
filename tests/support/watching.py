"""Watches what a call does without patching anything, since a patch may change its route."""

import inspect
import sys
from contextlib import contextmanager


@contextmanager
def calls_of(function):
    """Yields a list that gets an item whenever this thread enters the Python function."""
    code, calls = inspect.unwrap(function).__code__, []
    sys.setprofile(
        lambda frame, event, _: event == "call" and frame.f_code is code and calls.append(1)
    )
    try:
        yield calls
    finally:
        sys.setprofile(None)
