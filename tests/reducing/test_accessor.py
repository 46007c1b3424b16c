"""`.fastchunk` before a verb changes nothing but the speed."""

import logging
import re

import numpy as np
import pytest
import xarray

import fastchunk  # noqa: F401

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

PACKING = {"dtype": "i2", "scale_factor": -0.01, "add_offset": 280.0, "_FillValue": 7}
AREA = xarray.DataArray([0, 1, 2.5, 1, 0.5], {"lat": np.arange(5.0)})


def weather(calendar):
    random = np.random.default_rng(0)
    times = xarray.date_range("2000-11-01", periods=80, freq="5D", calendar=calendar)
    values = 280 + random.standard_normal((80, 5, 6))
    values[:, 1, 1] = values[random.random(values.shape) < 0.1] = np.nan
    dims = "time", "lat", "lon"
    variables = {
        "t": (dims, values, {"units": "K"}),
        "f": (dims, values.astype("f4")),
        "n": (dims[::-1], random.integers(0, 99, (6, 5, 80), "i2")),
        "height": (dims[1:], values[0]),
        "name": ("lat", list("abcde")),
    }
    labels = {"time": times, "lat": AREA.lat, "zone": ("lat", list("xyxyx")), "level": 2}
    dataset = xarray.Dataset(variables, labels, {"title": "a"})
    return dataset.drop_isel(time=range(20, 35))


@pytest.fixture(scope="module", params=["zarr", "netcdf4", "h5netcdf", "many files"])
def dataset(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("weather"), request.param
    whole, options = weather("noleap" if kind == "h5netcdf" else "standard"), {"strict": True}
    if kind == "zarr":
        whole.to_zarr(path := folder / "a.zarr", encoding={"t": PACKING | {"chunks": (7, 2, 4)}})
        options = {}
    elif kind == "many files":
        for nth, times in enumerate([slice(30), slice(30, None)]):
            packing = PACKING | {"add_offset": 280.0 + nth, "zlib": True}
            whole.isel(time=times).to_netcdf(folder / f"{nth}.nc", encoding={"t": packing})
        path = folder / "*.nc"
    else:
        whole.to_netcdf(path := folder / "a.nc", encoding={"t": PACKING | {"zlib": True}})
        options["backend"] = kind
    with xarray.open_dataset(path, engine="fastchunk", cache=False, **options) as opened:
        yield opened


VERBS = [
    lambda it: it.mean(),
    lambda it: it.mean("time", keep_attrs=True),
    lambda it: it.sum(["lon", "time"], keep_attrs=False),
    lambda it: it.sum("time", min_count=60),
    lambda it: it.max("time", skipna=False),
    lambda it: it.min(...),
    lambda it: it.std("lon", ddof=1),
    lambda it: it.count("time"),
    lambda it: it.groupby("time.month").mean(),
    lambda it: it.groupby("time.season").var(),
    lambda it: it.groupby("time.year").max(...),
    lambda it: it.groupby("zone").sum(["lat", "lon"]),
    lambda it: it.groupby_bins("lat", [-5, -1, 1, 3]).mean(),
    lambda it: it.resample(time="MS").max(),
    lambda it: it.resample(time="30D", label="right").count(),
    lambda it: it.resample({"time": "MS"}).sum(),
    lambda it: it.weighted(AREA).mean(("lat", "lon")),
    lambda it: it.weighted(AREA).std("lat"),
    lambda it: it.weighted(AREA > 1).sum("lat", skipna=False),
]


def assert_alike(found, expected):
    xarray.testing.assert_allclose(found, expected, rtol=1e-4)
    if isinstance(expected, xarray.DataArray):
        assert found.dtype == expected.dtype
        return xarray.testing.assert_identical(found.copy(data=expected.values), expected)
    assert list(found.data_vars) == list(expected.data_vars)
    assert [one.dtype for one in found.values()] == [one.dtype for one in expected.values()]
    return xarray.testing.assert_identical(
        found.copy(data={name: one.values for name, one in expected.items()}), expected
    )


@pytest.mark.parametrize("verb", VERBS)
def test_verbs(dataset, verb, caplog):
    caplog.set_level(logging.INFO, "fastchunk")
    cut = dataset.isel(time=slice(3, None), lon=[4, 0, 0, 2])
    for array in dataset.t, dataset.n, cut.f, cut.t.transpose("lon", "time", "lat")[1:]:
        assert_alike(verb(array.fastchunk), verb(array.compute()))
    assert not re.search(r"the \w+ of \w+ is left", caplog.text)
    numbers = cut.drop_vars("name")
    assert_alike(verb(numbers.fastchunk), verb(numbers.compute()))


def test_it_reads_no_values_into_memory(dataset, monkeypatch):
    expected = dataset.t.isel(lon=2).T.compute().groupby("time.month").mean()
    for kind in "_variables.LazyArray", "_part_arrays.PartArray":
        monkeypatch.setattr(f"fastchunk.xarray.{kind}.__getitem__", None)
    array = dataset.t.reset_coords(drop=True).isel(lon=2).T
    assert_alike(
        array.fastchunk.groupby("time.month").mean(progress=True), expected.reset_coords(drop=True)
    )


def test_a_region_with_the_weights_of_the_whole_grid(dataset, monkeypatch):
    region = dataset.f.reset_coords(drop=True).sel(lat=[3, 1])
    expected = region.compute().weighted(AREA).mean("lat"), region.compute().mean(dtype="f8")
    for kind in "_variables.LazyArray", "_part_arrays.PartArray":
        monkeypatch.setattr(f"fastchunk.xarray.{kind}.__getitem__", None)
    assert_alike(region.fastchunk.weighted(AREA).mean("lat"), expected[0])
    assert_alike(region.fastchunk.mean(dtype="f8"), expected[1])


def test_anomalies(dataset):
    groups, plain = dataset.t.fastchunk.groupby("time.month"), dataset.t.groupby("time.month")
    xarray.testing.assert_allclose(groups - groups.mean(), plain - plain.mean(), atol=1e-3)
    assert [label for label, _ in groups] == list(plain.groups)


@pytest.mark.parametrize("verb", VERBS)
def test_netcdf_3_is_not_loaded(tmp_path, verb):
    whole = weather("standard")[["t"]].drop_vars(["zone", "level"])
    whole = whole.assign_coords(zone=("lat", [0, 1, 0, 1, 0]))
    whole.to_netcdf(tmp_path / "a.nc", format="NETCDF3_CLASSIC", encoding={"t": PACKING})
    with xarray.open_dataset(tmp_path / "a.nc", engine="fastchunk") as dataset:
        array = dataset.t[2:, ::-1].T
        found = verb(array.fastchunk)
        assert not array.variable._in_memory
        assert_alike(found, verb(array.compute()))


def test_anything_else_is_xarrays_work(dataset):
    assigned = dataset.t.copy()
    assigned[0] = 1e6
    points = dataset.t.isel(lat=xarray.DataArray([0, 3]), lon=xarray.DataArray([1, 2]))
    for array in (
        assigned,
        dataset.t + 1,
        dataset.t.chunk(time=9),
        points,
        dataset.time,
        dataset.t * 1j,
    ):
        xarray.testing.assert_identical(array.fastchunk.mean("time"), array.mean("time"))
    for verb in (
        lambda it: it.median("time"),
        lambda it: it.mean("time", keepdims=True),
        lambda it: it.groupby(["time.month", "zone"]).mean(),
        lambda it: it.weighted(AREA[1:]).mean("lat"),
    ):
        xarray.testing.assert_identical(verb(dataset.t.fastchunk), verb(dataset.t))
    assert_alike(dataset.fastchunk.mean("lat"), dataset.compute().mean("lat"))
    with pytest.raises(ValueError, match="depth"):
        dataset.t.fastchunk.mean("depth")


@pytest.mark.parametrize("skipna", [True, False])
@pytest.mark.parametrize(
    "packing",
    [
        {"scale_factor": np.float32(-0.1), "add_offset": np.float32(3), "_FillValue": 5},
        {"scale_factor": 0.3, "_Unsigned": "true", "_FillValue": -1},
        {"missing_value": [-128, 127]},
        {"add_offset": 1e17},
    ],
)
@pytest.mark.filterwarnings("ignore:.*multiple fill values")
def test_the_extremes_of_packed_values_have_xarrays_bits(tmp_path, packing, skipna):
    stored = np.random.default_rng(0).choice(np.int8([-128, -1, 0, 5, 127]), (2, 300))
    xarray.Dataset({"v": (("t", "x"), stored, packing)}).to_netcdf(tmp_path / "a.nc")
    with xarray.open_dataset(tmp_path / "a.nc", engine="fastchunk", strict=True) as dataset:
        for how in "min", "max":
            found = getattr(dataset.v.fastchunk, how)("t", skipna=skipna)
            xarray.testing.assert_identical(
                found, getattr(dataset.v.compute(), how)("t", skipna=skipna)
            )
