# This must come before netCDF4, which would have h5py load netCDF's filters in place of these.
import hdf5plugin  # noqa: F401
import pytest
from hypothesis import HealthCheck, settings

import fastchunk

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=5000
)
settings.load_profile("seeded")


@pytest.fixture(params=fastchunk.info().isas)
def isa(request, monkeypatch):
    monkeypatch.setenv("FASTCHUNK_ISA", request.param)
    assert fastchunk.info().isa == request.param


@pytest.fixture
def server(tmp_path):
    from support.server import serving

    with serving(tmp_path) as state:
        yield state


@pytest.fixture(params=["fsspec", "obstore"])
def remote(request, server):
    from support.server import remote_store

    return remote_store(request.param, server.url)
