import numpy as np
import pandas
import pytest
import xarray


@pytest.fixture
def months(tmp_path):
    """Writes files like ERA5's, each packed by its own range and counting from its own date."""

    def write(count=3, name="t", packed=True, first=0, folder=tmp_path):
        paths = []
        for month in range(first, first + count):
            start = pandas.Timestamp("2020-01-01") + pandas.DateOffset(months=month)
            times = pandas.date_range(start, periods=start.days_in_month)
            values = 250 + (9 * month + 9) * np.random.default_rng(month).random((len(times), 5, 6))
            values[0, 0, 0] = np.nan
            labels = {"time": times, "lat": np.float32([60.1, 50, 40, 30.1, 20]), "lon": range(6)}
            dataset = xarray.Dataset(
                {name: (("time", "lat", "lon"), values, {"units": "K"})}, labels
            )
            scale = {"scale_factor": (month + 1) / 5000, "add_offset": 255.0 + 4 * month}
            packing = {"dtype": "i2", "_FillValue": -32767, **scale} if packed else {}
            paths.append(folder / f"{name}_{start:%b%Y}.nc")
            dataset.to_netcdf(
                paths[-1], encoding={name: {"zlib": True, "chunksizes": (7, 2, 6), **packing}}
            )
        return paths

    return write
