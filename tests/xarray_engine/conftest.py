import pytest


@pytest.fixture(autouse=True)
def small_variables_too(monkeypatch):
    """The tests' variables are so small that netCDF would be left to read them."""
    monkeypatch.setattr("fastchunk.xarray._values.SMALL_VARIABLE", 0)
