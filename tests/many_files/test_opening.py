"""A pattern or a list gives what xarray's concatenation of the decoded files does."""

import os
import pickle
import shutil

import netCDF4
import numpy as np
import pytest
import xarray
from support.many_files import concatenated
from support.netcdf_files import netcdf_has
from support.programs import on_linux, run_program
from xarray.testing import assert_equal, assert_identical

import fastchunk
from fastchunk import _core

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")


def opened(source, **options):
    return xarray.open_dataset(source, engine="fastchunk", **options)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def write_random(folder, random):
    dims = tuple(random.permutation(["time", "y", "x"]).tolist())
    calendar, start, paths = pick(random, "standard", "noleap", "360_day"), 0, []
    is_uniform = random.random() < 0.3
    for name in random.permutation(9)[: random.integers(2, 6)]:
        sizes = {"time": int(random.integers(1, 7)), "y": 5, "x": 7}
        shape = [sizes[dim] for dim in dims]
        per_day, unit = pick(random, (1, "days"), (24, "hours"), (1440, "minutes"))
        since = int(random.integers(1, 20))
        times = (start + np.arange(sizes["time"]) - since + 1) * per_day
        clock = {
            "units": f"{unit} since 2001-01-{since:02}",
            "calendar": calendar,
            "bounds": "edges",
        }
        dtype, packing = "i2", {"scale_factor": 0.5, "_FillValue": np.int16(7)}
        if not is_uniform:
            dtype, packing = pick(
                random,
                (
                    "i2",
                    {
                        "scale_factor": -random.random(),
                        "add_offset": 3.0,
                        "_FillValue": np.int16(3),
                    },
                ),
                ("i1", {"scale_factor": 0.25, "_Unsigned": "true", "missing_value": np.int8(5)}),
                ("f8", {"_FillValue": 9.0}),
            )
        variables = {
            "v": (dims, random.integers(-20, 20, shape).astype(dtype), packing),
            "edges": (("time", "two"), np.stack([times, times + per_day], 1).astype("f8")),
            "mask": (("y", "x"), np.eye(5, 7)),
            "label": ("time", [b"a" * int(random.integers(1, 5))] * sizes["time"]),
        }
        labels = {
            "time": ("time", times.astype(pick(random, "i4", "f8")), clock),
            "x": np.arange(7.0),
        }
        dataset, chunks = (
            xarray.Dataset(variables, labels),
            [int(random.integers(1, n + 1)) for n in shape],
        )
        kind = pick(
            random,
            "zlib",
            "zstd" if netcdf_has("zstd") else "zlib",
            "contiguous",
            "netcdf3",
            "zarr",
        )
        paths.append(folder / f"{name}.{'zarr' if kind == 'zarr' else 'nc'}")
        if kind == "zarr":
            dataset.to_zarr(paths[-1], encoding={"v": {"chunks": chunks}})
        elif kind in ("zlib", "zstd"):
            dataset.to_netcdf(
                paths[-1], encoding={"v": {"compression": kind, "chunksizes": chunks}}
            )
        else:
            dataset.to_netcdf(
                paths[-1], engine="netcdf4", format="NETCDF3_64BIT" if kind == "netcdf3" else None
            )
        start += sizes["time"]
    return paths


def random_index(random, length):
    ends = sorted(random.integers(0, length + 1, 2).tolist())
    return pick(
        random,
        int(random.integers(-length, length)),
        slice(*ends, pick(random, 1, 2, 3)),
        slice(None, None, pick(random, 1, -1, -2)),
        random.integers(0, length, 5),
        xarray.DataArray(random.integers(0, length, 4), dims="point"),
    )


@pytest.mark.parametrize("seed", range(25))
def test_random_files_and_selections(tmp_path, seed):
    random = np.random.default_rng(seed)
    expected = concatenated(write_random(tmp_path, random))
    dataset = opened(tmp_path / "?.*", cache=False)
    assert_identical(dataset.compute(), expected)
    assert dataset.v.dtype == expected.v.dtype
    for _ in range(15):
        key = {dim: random_index(random, n) for dim, n in expected.v.sizes.items()}
        assert_identical(dataset.v.isel(key), expected.v.isel(key))
    name = pick(random, "all.zarr", "all.nc")
    fastchunk.convert(tmp_path / "?.*", tmp_path / name, chunks={"time": 4})
    assert_equal(xarray.load_dataset(tmp_path / name), expected)


def test_a_read_of_many_files_is_one_native_call(tmp_path, months, monkeypatch):
    def counted(readings, usual=_core.read_together):
        calls.append(len(readings))
        usual(readings)

    paths, calls = months(5), []
    monkeypatch.setattr(_core, "read_together", counted)
    dataset = opened(f"{tmp_path}/*.nc", strict=True)
    assert "in 5 files" in fastchunk.explain(dataset.t).reason
    assert_identical(dataset.t[:, 1, 2], concatenated(paths).t[:, 1, 2])
    assert calls == [5]


def test_packing_that_differed_cannot_come_back(tmp_path, months):
    expected, dataset = concatenated(paths := months()), opened(paths)
    assert dataset.t.encoding.keys() == {"dtype", "preferred_chunks"}
    dataset.to_netcdf(tmp_path / "all.nc")
    dataset.to_zarr(tmp_path / "all.zarr")
    for name in "all.nc", "all.zarr":
        assert_identical(xarray.load_dataset(tmp_path / name), expected)


def test_convert_says_that_it_has_unpacked(tmp_path, months, caplog):
    fastchunk.convert(months(), tmp_path / "all.zarr")
    assert "t is packed differently from file to file, so it is unpacked to float64" in caplog.text


def test_dask_pickling_and_urls(tmp_path, months, server):
    expected = concatenated(paths := months())
    lazy = opened(paths, chunks={})
    assert lazy.t.chunks[0][:6] == (7, 7, 7, 7, 3, 7)
    remote = opened([f"{server.url}/{path.name}" for path in paths], strict=True)
    for dataset in lazy, opened(paths), remote:
        assert_identical(pickle.loads(pickle.dumps(dataset)).compute(), expected)


def test_series_of_different_variables_are_merged(tmp_path, months):
    expected = xarray.merge([concatenated(months(name=name)) for name in "tu"], compat="equals")
    expected["height"] = ("lat", "lon"), np.ones((5, 6))
    expected[["height"]].to_netcdf(tmp_path / "static.nc")
    assert_equal(opened(f"{tmp_path}/*.nc"), expected)
    fastchunk.convert(tmp_path / "*.nc", tmp_path / "u.zarr", variables="u")
    assert_equal(xarray.load_dataset(tmp_path / "u.zarr"), expected[["u"]])
    months(1, "u", first=3)
    with pytest.raises(
        ValueError,
        match=r"t_Jan2020.nc and .*u_Jan2020.nc differ in the length of time.*must cover",
    ):
        opened(f"{tmp_path}/*.nc")


def test_a_scalar_that_differs_gains_the_dimension(tmp_path):
    for day in range(3):
        base = (), 86400 * day, {"units": "seconds since 1970-01-01"}
        variables = {"base_time": base, "site": 5, "date": np.bytes_(f"day {day}")}
        xarray.Dataset(variables, {"time": [2 * day, 2 * day + 1]}).to_netcdf(
            tmp_path / f"{day}.nc"
        )
    files = [xarray.load_dataset(path) for path in sorted(tmp_path.glob("*.nc"))]
    expected = xarray.concat(files, "time", "different", compat="equals")
    assert_identical(opened(f"{tmp_path}/*.nc"), expected)


@pytest.mark.parametrize(
    ("units", "dtype", "values"),
    [
        ("days since {}-01-01", "f8", np.arange(48) / 24),
        ("days since {}-01-01", "f4", [0.5, 1.5]),
        ("days since {}-01-01 00:00:07", "i2", [0, 1]),
        ("nanoseconds since {}-01-01", "i8", [1, 2**53 + 1]),
    ],
)
def test_restated_times_stay_the_same_instants(tmp_path, units, dtype, values):
    for year in 1990, 2020, 2100:
        clock = {"units": units.format(year).replace(":07", f":{year % 60:02}")}
        xarray.Dataset(coords={"time": ("time", np.array(values, dtype), clock)}).to_netcdf(
            tmp_path / f"{year}.nc"
        )
    found, expected = opened(f"{tmp_path}/*.nc"), concatenated(sorted(tmp_path.glob("*.nc")))
    # xarray's own decoding of a fraction of a day may be a nanosecond out.
    assert abs(found.time.values - expected.time.values).max() <= np.timedelta64(
        dtype == "f8", "ns"
    )


def test_a_restated_time_never_equals_netcdfs_default_fill_value(tmp_path):
    for name, units in {"a": "2000-01-01", "b": "1910-04-16"}.items():
        time = "time", np.int16([0]), {"units": f"days since {units}"}
        xarray.Dataset(coords={"time": time}).to_netcdf(tmp_path / f"{name}.nc")
    fastchunk.convert(tmp_path / "*.nc", tmp_path / "all.nc4")
    with netCDF4.Dataset(tmp_path / "all.nc4") as file:
        assert file["time"][:].tolist() == [-32767, 0]


def test_many_bounds_are_restated(tmp_path):
    for year in 2000, 2010:
        hours = np.arange(87600.0)
        time = "time", hours, {"units": f"hours since {year}-01-01", "bounds": "edges"}
        edges = ("time", "two"), hours[:, None] + [0, 1]
        xarray.Dataset({"edges": edges}, {"time": time}).to_netcdf(tmp_path / f"{year}.nc")
    fastchunk.convert(tmp_path / "*.nc", tmp_path / "all.zarr")
    assert_equal(
        xarray.load_dataset(tmp_path / "all.zarr"), concatenated(sorted(tmp_path.glob("*.nc")))
    )


def test_a_name_that_exists_is_never_a_pattern(tmp_path, months):
    first, second = months(2)
    first.rename(tmp_path / "a1.nc")
    second.rename(literal := tmp_path / "a[1].nc")
    with opened(literal) as dataset:
        assert dataset.sizes["time"] == opened([literal]).sizes["time"] == 29
    with pytest.raises(FileNotFoundError, match="no file matches"):
        opened(tmp_path / "b*.nc")


@pytest.mark.parametrize(
    "change", [os.remove, lambda path: shutil.copy(path.with_name("t_Jan2020.nc"), path)]
)
def test_a_file_that_is_replaced_after_opening_is_named(months, change):
    dataset = opened(paths := months())
    change(paths[1])
    assert dataset.t[0].notnull().any()
    with pytest.raises(OSError, match=r"t_Feb2020\.nc has been changed"):
        dataset.t.load()


def test_groups_options_and_along(tmp_path):
    for nth in range(2):
        inner = xarray.Dataset(
            {"v": (("a", "b"), [[nth, 5]], {"scale_factor": 2}), "odd": ("b", [nth, 0])}
        )
        xarray.DataTree.from_dict({"g": inner}).to_netcdf(tmp_path / f"{nth}.nc")
    options = {"along": "A", "drop_variables": "odd"}
    assert opened(
        tmp_path / "*.nc", group="g", mask_and_scale=False, **options
    ).v.values.tolist() == [[0, 5], [1, 5]]
    tree = xarray.open_datatree(tmp_path / "*.nc", engine="fastchunk", **options)
    assert tree["g/v"].values.tolist() == [[0, 10], [2, 10]]


@on_linux
def test_more_files_than_descriptors(tmp_path):
    for nth in range(100):
        with netCDF4.Dataset(tmp_path / f"{nth}.nc", "w") as file:
            dims = file.createDimension("t", None), file.createDimension("x", 3)
            file.createVariable("v", "i4", dims)[:1] = nth
    program = """
        import resource, xarray
        resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
        print(xarray.open_dataset("*.nc", engine="fastchunk").v[:, 1].values.tolist())
    """
    assert run_program(program, tmp_path) == str(list(range(100)))


def test_dask_tells_two_openings_of_one_pattern_apart(tmp_path):
    def written(value):
        for nth in range(2):
            xarray.Dataset({"v": ("t", [value])}, {"t": [nth]}).to_netcdf(tmp_path / f"{nth}.nc")
        return opened(f"{tmp_path}/*.nc", chunks={}).v.persist()

    old, new = written(1), written(5)
    assert (new - old).values.tolist() == [4, 4]
    assert type(new.variable) is xarray.Variable


def test_files_with_strings_that_netcdf_has_open(tmp_path):
    for nth in range(2):
        xarray.Dataset(
            {"v": ("t", [1.0])}, {"t": [nth], "expver": ("t", ["0001"]), "of": "x"}
        ).to_netcdf(tmp_path / f"{nth}.nc")
    program = """
        import xarray
        early = xarray.open_dataset("*.nc", engine="fastchunk", cache=False)
        kept = xarray.open_dataset("0.nc")
        for _ in range(3):
            for dataset in early, xarray.open_dataset("*.nc", engine="fastchunk"):
                assert dataset.compute().expver.values.tolist() == ["0001"] * 2
        print(kept.load().of.item())
    """
    assert run_program(program, tmp_path) == "x"


def test_valid_limits_are_unpacked_with_the_values(tmp_path):
    for nth, scale in enumerate([0.5, -0.25]):
        attributes = {"scale_factor": scale, "valid_range": np.int16([0, 100])}
        xarray.Dataset(
            {"v": ("t", np.int16([2, 32000]), attributes)}, {"t": [2 * nth, 2 * nth + 1]}
        ).to_netcdf(tmp_path / f"{nth}.nc")
    fastchunk.convert(tmp_path / "*.nc", tmp_path / "all.nc4")
    with netCDF4.Dataset(tmp_path / "all.nc4") as file:
        assert file["v"][:].tolist() == [1, None, -0.5, None]


@pytest.mark.parametrize("kind", ["snapshots", "no coordinate", "a constant coordinate"])
def test_files_that_are_labelled_otherwise(tmp_path, kind):
    paths = [tmp_path / f"{name}.nc" for name in "bac"]
    for day, path in enumerate(paths):
        clock, values = {"units": f"seconds since 2020-01-0{day + 1}"}, np.full((1, 3), day)
        dataset = xarray.Dataset({"v": (("step", "x"), values)}, {"time": ("step", [60.5], clock)})
        dataset = dataset.assign_coords(step=[0]) if kind == "a constant coordinate" else dataset
        if kind == "snapshots":
            dataset.isel(step=0).to_netcdf(path)
        else:
            dataset.to_netcdf(path, unlimited_dims=["step"])
    expected = xarray.concat(
        map(xarray.load_dataset, paths), "time" if kind == "snapshots" else "step"
    )
    assert_identical(opened(tmp_path / "*.nc"), expected)
    fastchunk.convert(tmp_path / "[ab].nc", tmp_path / "all.zarr")
    fastchunk.convert(paths[2], tmp_path / "all.zarr", append=True)
    assert_identical(xarray.load_dataset(tmp_path / "all.zarr"), expected)


def test_the_files_of_a_dropped_variable_need_not_fit(tmp_path, months):
    expected, _ = concatenated(months(3)), months(2, "u")
    assert_identical(opened(tmp_path / "*.nc", drop_variables="u"), expected)
