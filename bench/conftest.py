import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import fastchunk

ROUNDS = 3
PACKAGES = [
    "numpy",
    "numcodecs",
    "zarr",
    "zarrs",
    "zarrista",
    "z5py",
    "tensorstore",
    "hidefix",
    "netcdf4",
    "blosc2",
    "h5py",
    "hdf5plugin",
    "xarray",
    "dask",
]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    yield (path := tmp_path_factory.mktemp("arrays"))
    shutil.rmtree(path)


@pytest.fixture
def scratch():
    """A folder in memory, so that no disk sets the pace of a write."""
    yield Path(path := tempfile.mkdtemp(dir="/dev/shm"))
    shutil.rmtree(path)


@pytest.fixture
def measure(benchmark, request):
    """Checks a contender's result in a run that also warms up, then times it."""

    def measure(run, expected, *, nbytes=None, repeats=1, rounds=ROUNDS, job=None, group=None):
        result = run()
        assert expected(result) if callable(expected) else np.array_equal(result, expected)
        del result
        group = group or request.node.originalname.removeprefix("test_")
        job = job or request.node.callspec.params["case"]
        benchmark.group = f"{group}: {job}"
        benchmark.extra_info.update(experiment=group, case=job, nbytes=nbytes or expected.nbytes)
        benchmark.pedantic(run, rounds=rounds, iterations=repeats)

    return measure


def pytest_benchmark_update_machine_info(machine_info):
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    machine_info["packages"] = {name: installed[name] for name in PACKAGES if name in installed}
    machine_info["fastchunk"] = str(fastchunk.info())
    machine_info["cores"] = len(os.sched_getaffinity(0))
