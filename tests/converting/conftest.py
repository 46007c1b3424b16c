import numpy as np
import pytest
import xarray


@pytest.fixture
def days(tmp_path):
    """Writes files whose names are in another order than their times."""

    def write(count=3, change=lambda nth, dataset: dataset, **options):
        paths = [tmp_path / f"day{(7 * nth + 1) % count}.nc" for nth in range(count)]
        for nth, path in enumerate(paths):
            values = np.random.default_rng(nth).integers(0, 999, (4, 6, 10), "i2")
            time = "time", np.arange(4.0) + 4 * nth, {"units": "hours since 2000-01-01"}
            dataset = xarray.Dataset(
                {
                    "t": (("time", "lat", "lon"), values, {"scale_factor": 0.5}),
                    "mask": (("lat", "lon"), np.eye(6, 10)),
                },
                {"time": time, "lat": np.arange(6.0)},
            )
            change(nth, dataset).to_netcdf(path, **options)
        return paths

    return write
