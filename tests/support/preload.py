"""Builds a C file into a library that the programs of a test then preload."""

import shutil
import subprocess

import pytest

from support.programs import on_linux, without_sanitizers

needs_preloading = [
    on_linux,
    without_sanitizers,
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
]


def preload(source, folder, monkeypatch):
    library = folder / f"{source.stem}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
