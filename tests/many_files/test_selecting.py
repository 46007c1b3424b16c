import numpy as np
import pytest
import xarray
from support.many_files import concatenated
from xarray.testing import assert_identical

import fastchunk

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")

SPRING = {"time": slice("2020-02", "2020-03"), "lat": slice(60.2, 30)}


@pytest.mark.parametrize(
    ("select", "labels"),
    [
        ("Time = 2020-02..2020-03, LAT=60.1..30.1", SPRING),
        ("time=2020-03..2020-02;lat=30..61", SPRING),
        ({"time": slice("2020-02", np.datetime64("2020-03-31")), "lat": slice(30, None)}, SPRING),
        ("time=2020-02", {"time": "2020-02"}),
        ("time=..2020-01-03T06:00, lon=-1.5..2", {"time": slice("2020-01-03"), "lon": [0, 1, 2]}),
        ({"lon": 3}, {"lon": [3]}),
    ],
)
def test_ranges_of_labels(tmp_path, months, select, labels):
    expected = concatenated(months(4)).sel(labels)
    fastchunk.convert(tmp_path / "*.nc", tmp_path / "a.zarr", select=select)
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), expected)


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        ("time=2021..2022", "selects nothing; its labels run from 2020-01-01.* to 2020-03-31"),
        ("lat=1..2", "selects nothing; its labels run from 60.* to 20"),
        ("lat=north..south", "not understood"),
        ("time=soon", "not understood"),
        ("depth=1..2", "dimensions are"),
        ("time", "must be like"),
        ("lon=1, LON=2", "two ranges"),
    ],
)
def test_mistakes(tmp_path, months, select, cause):
    with pytest.raises(ValueError, match=cause):
        fastchunk.convert(months(), tmp_path / "a.zarr", select=select)


def test_other_calendars_and_only_the_chunks_that_are_needed(tmp_path):
    times = xarray.date_range("2000-01-01", periods=90, calendar="360_day")
    dataset = xarray.Dataset(
        {"v": (("time", "x"), np.arange(900.0).reshape(90, 10))}, {"time": times}
    )
    dataset.to_zarr(tmp_path / "a.zarr", encoding={"v": {"chunks": (30, 5)}})
    for key in "0/0", "1/1", "2/0":
        (tmp_path / "a.zarr/v/c" / key).write_bytes(b"damaged")
    fastchunk.convert(
        tmp_path / "a.zarr", tmp_path / "b.nc", select="time=2000-02-02..2000-02-30,x=1..4"
    )
    assert_identical(
        xarray.load_dataset(tmp_path / "b.nc"), dataset.isel(time=slice(31, 60), x=slice(1, 5))
    )


def test_rounded_labels(tmp_path):
    dataset = xarray.Dataset(coords={"lat": np.arange(11) * 0.1})
    fastchunk.convert(dataset, tmp_path / "a.nc", select="lat=0.3..0.7")
    assert xarray.load_dataset(tmp_path / "a.nc").sizes == {"lat": 5}


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize(
    ("stored", "asked", "expected"),
    [
        (range(0, 360, 10), "-20..20", range(-20, 21, 10)),
        (range(0, 361, 10), "20..-20", range(-20, 21, 10)),
        (range(0, 360, 10), "340..20", range(-20, 21, 10)),
        (range(-180, 180, 10), "340..20", range(-20, 21, 10)),
        (range(-180, 180, 10), "160..-160", range(160, 201, 10)),
        (range(0, 361, 10), "0..20", range(0, 21, 10)),
        (range(0, 360, 10), "-120..-100", range(-120, -99, 10)),
        (range(0, 360, 10), "-180..180", range(-170, 181, 10)),
        (range(-180, 180, 10), "160..200", range(160, 201, 10)),
        (range(350, -1, -10), "-20..20", range(20, -21, -10)),
    ],
)
def test_longitudes_go_on_around_the_globe(tmp_path, stored, asked, expected, dtype):
    def around(lon):
        lon = np.array(lon, dtype)
        attributes = {"units": "degrees_east", "bounds": "edges"}
        return xarray.Dataset(
            {"v": ("lon", lon % 360), "edges": (("lon", "side"), np.stack([lon - 5, lon + 5], 1))},
            {"lon": ("lon", lon, attributes)},
        )

    around(stored).to_netcdf(tmp_path / "a.nc")
    fastchunk.convert(tmp_path / "a.nc", tmp_path / "b.nc", select=f"lon={asked}")
    assert_identical(xarray.load_dataset(tmp_path / "b.nc"), around(expected))
