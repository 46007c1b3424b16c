"""Runs code in a new interpreter, for what changes or measures a whole process."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

# Sanitizers reserve terabytes of address space, hold on to freed memory, and need descriptors.
# Their allocator stays locked in a child that is forked while another thread is in it.
without_sanitizers = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="under a sanitizer")
# Under QEMU, /proc and the limits on memory describe the emulator instead of the program.
on_linux = pytest.mark.skipif(
    sys.platform != "linux" or "QEMU_LD_PREFIX" in os.environ, reason="needs a real Linux process"
)
renames_open_files = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows cannot rename or remove a file that HDF5 has open"
)

PRELUDE = """
import os, sys, threading, time
import numcodecs, numpy as np, fastchunk

def status(field):
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))

def press_ctrl_c():
    import signal
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

def workload(count=16):
    values = np.arange(count * 2**16, dtype="i4").reshape(count, -1)
    return [numcodecs.LZ4().encode(row) for row in values], values

def decodes_right(chunks, values, **options):
    out = fastchunk.decode_into(chunks, np.empty_like(values), **options)
    return bool((out == values).all())
"""


def run_program(code, folder, *arguments, prelude=PRELUDE, silent=True):
    """Returns what it prints. It must exit normally and, if `silent`, complain of nothing."""
    if sys.platform == "win32" and (lacked := re.search(r"os\.fork\b|setitimer|resource\b", code)):
        pytest.skip(f"Windows has no {lacked[0]}")  # Its other threads might never end.
    script = folder / "program.py"
    script.write_text(prelude + textwrap.dedent(code), "utf-8")
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=360 if sys.platform == "win32" else 120,  # Processes start slowly under Wine.
        cwd=folder,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr
    assert not (silent and done.stderr), done.stderr
    return done.stdout.strip()
