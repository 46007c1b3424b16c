import gc
import sys
import uuid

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
    max_examples=60 if sys.platform == "win32" else 300,  # Files are slow under Wine.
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

    # A collection on one of the server's threads could free an h5py object, and would then wait for
    # the lock that h5py holds while it waits for the server.
    gc.disable()
    with serving(tmp_path) as state:
        yield state
    gc.enable()


@pytest.fixture(scope="session")
def s3_server():
    from support.s3 import serving_s3

    with serving_s3() as url:
        yield url


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of a new bucket, which s3fs and obstore find through the environment."""
    import s3fs
    from support.s3 import ENVIRONMENT

    for name, value in (ENVIRONMENT | {"AWS_ENDPOINT_URL": s3_server}).items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem().mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@pytest.fixture(params=["fsspec", "obstore"])
def remote(request, server):
    from support.server import remote_store

    return remote_store(request.param, server.url)


if sys.platform == "win32":
    from support.windows import pytest_runtest_makereport  # noqa: F401
