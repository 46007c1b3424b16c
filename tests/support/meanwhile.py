"""Threads, forked children and Ctrl-C, as steps of the stateful tests."""

import os
import signal
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hypothesis import strategies as st

# A sanitizer's allocator stays locked in a child that is forked while another thread is in it.
MAY_FORK = hasattr(os, "fork") and "ASAN_OPTIONS" not in os.environ
delays = st.floats(1e-5, 4e-3)


def side_by_side(on_threads, in_children=()):
    """Runs all the functions at once. Those in children must raise nothing."""
    children = [_forked(function) for function in in_children]
    with ThreadPoolExecutor(len(on_threads)) as pool:
        running = [pool.submit(function) for function in on_threads]
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
    return [one.result() for one in running]


def _forked(function):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            function()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return child


def interrupted(delay, function):
    """Presses Ctrl-C after `delay` seconds, if the function is then within fastchunk's own code.

    Other libraries may leak a lock or a coroutine if it arrives within theirs. Returns whether the
    function was interrupted.
    """

    def press(_, frame):
        if frame.f_globals["__name__"].startswith("fastchunk."):
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, press)
    # On Windows, os.kill would end the process. Elsewhere, only it wakes the main thread.
    send = signal.raise_signal if os.name == "nt" else partial(os.kill, os.getpid())
    timer = threading.Timer(delay, send, [signal.SIGINT])
    try:
        timer.start()
        function()
    except KeyboardInterrupt:
        return True
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, usual)
    return False
