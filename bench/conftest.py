import os
from importlib import metadata

import numpy as np
import pytest

import fastchunk

ROUNDS = 3
PACKAGES = [
    "numpy",
    "numcodecs",
    "zarr",
    "zarrs",
    "tensorstore",
    "blosc2",
    "h5py",
    "hdf5plugin",
    "xarray",
    "dask",
]


@pytest.fixture
def measure(benchmark, request):
    """Checks a contender's result in a run that also warms up, then times it."""

    def measure(run, expected, *, nbytes=None, repeats=1, rounds=ROUNDS):
        result = run()
        assert expected(result) if callable(expected) else np.array_equal(result, expected)
        del result
        experiment = request.node.originalname.removeprefix("test_")
        parameters = request.node.callspec.params
        benchmark.group = f"{experiment}: {parameters['case']}"
        benchmark.extra_info.update(experiment=experiment, nbytes=nbytes or expected.nbytes)
        benchmark.pedantic(run, rounds=rounds, iterations=repeats)

    return measure


def pytest_benchmark_update_machine_info(machine_info):
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    machine_info["packages"] = {name: installed[name] for name in PACKAGES if name in installed}
    machine_info["fastchunk"] = str(fastchunk.info())
    machine_info["cores"] = len(os.sched_getaffinity(0))
