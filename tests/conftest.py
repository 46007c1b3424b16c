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
