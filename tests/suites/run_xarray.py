"""Runs xarray's own tests of its zarr and netcdf4 backends, reading through fastchunk's engine."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CLASSES = {
    "test_backends": [
        "TestNetCDF4Data",
        "TestNetCDF4ViaDaskData",
        "TestZarrDictStore",
        "TestZarrDirectoryStore",
    ],
    "test_backends_datatree": ["TestNetCDF4DatatreeIO", "TestZarrDatatreeIO"],
}


def main():
    here = Path(__file__).resolve().parent
    tests = [f"xarray.tests.{file}::{name}" for file, names in CLASSES.items() for name in names]
    plugins = ["-p", "through_engine", "-p", "no:benchmark", "--asyncio-mode=auto"]
    command = [sys.executable, "-m", "pytest", "-q", "-W", "ignore", *plugins, "--pyargs", *tests]
    with tempfile.TemporaryDirectory() as folder:  # away from this project's settings for pytest
        done = subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(here)})
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
