"""What xarray finds in a converted dataset is what it finds in the sources."""

import json

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from support.netcdf_files import netcdf_has
from support.programs import run_program
from xarray.testing import assert_identical

import fastchunk

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")


def tree_at(path, **options):
    with xarray.open_datatree(path, **options) as tree:
        return tree.load()


def joined(paths):
    return xarray.concat(map(xarray.load_dataset, paths), "time", "minimal")


def xarray_reads_a_fill_of_text():
    xarray.Dataset({"v": ("x", ["a"], {"_FillValue": "b"})}).to_zarr(store := {})
    try:
        xarray.load_dataset(store, engine="zarr")
    except ValueError:
        return False
    return True


def write_everything(path):
    random = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": "caf\u00e9", "range": np.array([1, 2], "i2")})
        for name, length in {"time": None, "x": 7, "none": None, "two": 2, "chars": 4}.items():
            file.createDimension(name, length)

        def add(name, dtype, dims, values=None, group=file, options=None, **attributes):
            variable = group.createVariable(name, dtype, dims, **options or {})
            variable.setncatts(attributes)
            variable.set_auto_maskandscale(False)
            if values is not None:
                variable[...] = values

        grid = random.integers(0, 100, (5, 7))
        add("time", "i4", ("time",), np.arange(5), units="days since 2000-01-01", calendar="noleap")
        add("x", "f4", ("x",), np.arange(7), units="m", bounds="edges")
        add("edges", "f4", ("x", "two"), grid[:2].T, units="m")
        add(
            "packed",
            "i2",
            ("time", "x"),
            grid,
            options={"fill_value": 5, "zlib": True},
            scale_factor=0.1,
            add_offset=3.0,
            coordinates="height",
        )
        add("unsigned", "i1", ("time", "x"), -grid, _Unsigned="true")
        add("big", ">f8", ("time", "x"), grid, options={"endian": "big"}, missing_value=np.nan)
        add("short", "f4", ("time", "x"), options={"fill_value": -1})
        add("flag", "i1", ("x",), grid[0] % 2)
        file["flag"].setncattr("dtype", "bool")
        add("height", "f8", (), 2.0, valid_max=np.float32(0.1))
        add("empty", "i4", ("none", "x"))
        add("words", str, ("two",), np.array(["a", "\u00e9t\u00e9"], object))
        add("names", "S1", ("two", "chars"), np.array([list("ab\0\0"), list("cdef")], "S1"))
        add("pole", "S1", (), grid_mapping_name="rotated_latitude_longitude")
        add("coded", "S1", ("two", "chars"), np.array([list("a\0\0\0"), list("bc\0\0")], "S1"))
        file["coded"].setncattr("_Encoding", "utf-8")
        add("rounded", "f4", ("x",), grid[2] / 7, options={"least_significant_digit": 1})
        kind = file.createEnumType("u1", "kind", {"land": 0, "sea": 1})
        add("surface", kind, ("x",), grid[1] % 2)
        inner = file.createGroup("outer").createGroup("inner")
        inner.createDimension("y", 3)
        inner.note = "deep"
        add("v", "u8", ("time", "y"), grid[:, :3], inner)
        add("y", "f4", ("y", "x"), grid[:3], file["outer/inner"])


@pytest.mark.parametrize("compression", [None, "None", "blosc-lz4", "ZSTD : 3", "deflate:1"])
def test_there_and_back(tmp_path, compression):
    if compression == "ZSTD : 3" and not netcdf_has("zstd"):
        pytest.skip("this netCDF has no zstd")
    write_everything(source := tmp_path / "a.nc")
    expected = tree_at(source)
    for origin, name in (source, "b.zarr"), (tmp_path / "b.zarr", "c.nc"), (source, "d.nc"):
        fastchunk.convert(origin, tmp_path / name, compression=compression, chunks={"x": 4})
        assert_identical(found := tree_at(tmp_path / name), expected)
        assert found["packed"].encoding["dtype"] == "i2"
    assert tree_at(tmp_path / "c.nc")["height"].attrs["valid_max"].dtype == "f4"
    for name in "c.nc", "d.nc":
        with netCDF4.Dataset(tmp_path / name) as file:
            assert file["surface"].datatype.enum_dict == {"land": 0, "sea": 1}
            assert file.dimensions["time"].isunlimited()
            assert (file["names"].dimensions, file["pole"].dimensions) == (("two", "chars"), ())
            assert file["rounded"].least_significant_digit == 1
    assert {path.name for path in tmp_path.iterdir()} == {"a.nc", "b.zarr", "c.nc", "d.nc"}


@pytest.mark.parametrize(("dtype", "fill"), [("S1", b"b"), ("S1", b"\0"), (str, "b"), (str, "")])
def test_the_fill_value_of_text(tmp_path, dtype, fill):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 3)
        grades = file.createVariable("grades", dtype, ("x",), fill_value=fill)
        grades[:] = np.array(["a", "b", ""], object if dtype is str else dtype)
        file.createVariable("marks", dtype, ("x",), fill_value=fill)[:] = grades[:]
        file.createVariable("x", "i4", ("x",))[:] = range(3)
    steps = [("a.nc", "d.nc"), ("a.nc", "b.zarr"), ("b.zarr", "c.nc")]
    for origin, name in steps:
        fastchunk.convert(tmp_path / origin, tmp_path / name)
        if name.endswith(".nc") or xarray_reads_a_fill_of_text():
            assert_identical(tree_at(tmp_path / name), tree_at(source))
        assert "grades" in tree_at(tmp_path / name)


@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
@pytest.mark.parametrize(
    "options", [{}, {"format": "NETCDF3_CLASSIC"}, {"unlimited_dims": ["time"]}]
)
def test_a_pattern_is_ordered_and_a_list_is_not(tmp_path, days, name, options):
    paths, target = days(**options), tmp_path / name
    fastchunk.convert(tmp_path / "day*.nc", target, chunks=" Time: -1, LAT = 4")
    assert_identical(found := xarray.load_dataset(target), joined(paths))
    assert (found.t.encoding.get("chunks") or found.t.encoding["chunksizes"]) == (12, 4, 10)
    fastchunk.convert(paths[::-1], target, overwrite=True)
    assert_identical(xarray.load_dataset(target), joined(paths[::-1]))


def test_each_pattern_in_a_list_is_ordered(tmp_path, days):
    paths = days(count=5)  # In time, their numbers are 1, 3, 0, 2 and 4.
    sources = [paths[4], tmp_path / "day[02].nc", tmp_path / "day[013].nc"]
    fastchunk.convert(sources, tmp_path / "a.zarr")
    expected = joined([paths[nth] for nth in (4, 2, 3, 0, 1, 2)])
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), expected)


def test_along_a_later_axis_that_falls(tmp_path):
    whole = xarray.Dataset({"v": (("x", "y"), np.arange(36).reshape(3, 12))}, {"y": -np.arange(12)})
    for nth, start in enumerate([8, 0, 4]):
        whole.isel(y=slice(start, start + 4)).to_zarr(
            tmp_path / f"in{nth}.zarr", zarr_format=2 + nth % 2
        )
    fastchunk.convert(
        f"{tmp_path}/in*.zarr", tmp_path / "a.zarr", chunks={"y": 3}, shards={"y": -1}
    )
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), whole)
    assert zarr.open_array(tmp_path / "a.zarr/v").shards == (3, 12)


def test_times_that_count_from_each_files_own_date(tmp_path, days):
    def own_date(nth, dataset):
        attributes = {"units": f"minutes since 2000-01-0{nth + 1} 00:30", "bounds": "edges"}
        dataset["edges"] = ("time", "two"), np.arange(8, dtype="i4").reshape(4, 2)
        return dataset.assign_coords(time=("time", np.arange(4, dtype="i4"), attributes))

    paths = days(change=own_date)
    fastchunk.convert(tmp_path / "day*.nc", tmp_path / "a.zarr")
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), joined(paths))


def test_restated_times_keep_their_calendar_and_lose_their_old_limits(tmp_path, days):
    def own_year(nth, dataset):
        units = {"units": f"days since {2000 + nth}-01-01"}
        calendar = ["noleap", "365_day", "NOLEAP"][nth]
        attributes = units | {"calendar": calendar, "bounds": "edges", "valid_max": 3.0}
        dataset["edges"] = ("time", "two"), np.arange(4.0)[:, None] + [0, 1]
        return dataset.assign_coords(time=("time", np.arange(4.0), attributes))

    for path in (paths := days(change=own_year)):
        with netCDF4.Dataset(path, "a") as file:
            file["edges"].units = file["time"].units
    fastchunk.convert(paths, tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["time"][::4].tolist() == file["edges"][::4, 0].tolist() == [0, 365, 730]


@pytest.mark.parametrize("mark", ["_FillValue", "missing_value"])
@pytest.mark.parametrize("target", ["a.nc", "a.zarr"])
def test_a_restated_time_that_equals_the_fill_value_is_not_lost(tmp_path, days, mark, target):
    def own_date(nth, dataset):
        attributes = {"units": f"hours since 2000-01-0{nth + 1}", mark: np.int32(25)}
        return dataset.assign_coords(time=("time", np.arange(4, dtype="i4"), attributes))

    fastchunk.convert(paths := days(change=own_date), tmp_path / target)
    assert_identical(xarray.load_dataset(tmp_path / target), joined(paths))


def test_times_that_cannot_be_restated_are_refused_with_a_remedy(tmp_path, days):
    def own_year(nth, dataset):
        attributes = {"units": f"months since {2000 + nth}-01-01"}
        return dataset.assign_coords(time=("time", np.arange(4), attributes))

    with pytest.raises(ValueError, match=r"cannot be restated exactly.*no fixed length"):
        fastchunk.convert(days(change=own_year), tmp_path / "a.nc")


def test_limits_are_widened_so_that_no_valid_value_is_masked(tmp_path, days):
    def own_limits(nth, dataset):
        limits = {"valid_range": np.array([-nth, 999 + nth], "i2"), "valid_max": np.int16(nth)}
        dataset.t.attrs |= limits | ({} if nth else {"valid_min": np.int16(5)})
        return dataset

    fastchunk.convert(days(change=own_limits), tmp_path / "a.nc")
    found = xarray.load_dataset(tmp_path / "a.nc").t.attrs
    assert {name: value.tolist() for name, value in found.items()} == {
        "valid_range": [-2, 1001],
        "valid_max": 2,
    }


def test_attributes_that_netcdf_has_no_type_for_become_json(tmp_path):
    odd = {"yes": True, "none": None, "map": {"a": [1]}, "nested": [[1], [2]], "mixed": [1, "a"]}
    xarray.Dataset({"v": ("x", [1, 2], odd)}, attrs=odd).to_zarr(tmp_path / "a.zarr")
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / "a.nc")
    found = xarray.load_dataset(tmp_path / "a.nc")
    for attributes in found.attrs, found.v.attrs:
        assert {name: json.loads(text) for name, text in attributes.items()} == odd


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "u8", ">f4", "c8", ">c16"])
def test_netcdfs_blosc_filter_is_never_used_because_it_can_crash(tmp_path, monkeypatch, dtype):
    dataset = xarray.Dataset({"v": ("x", np.random.default_rng(0).integers(0, 3, 9).astype(dtype))})
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    monkeypatch.setattr("fastchunk._sources.hdf5.dataset.Hdf5Source.write_through_library", None)
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / "a.nc", compression="blosc-lz4")
    assert_identical(xarray.load_dataset(tmp_path / "a.nc", auto_complex=True), dataset)


def test_variables_bring_their_coordinates(tmp_path):
    write_everything(tmp_path / "a.nc")
    fastchunk.convert(tmp_path / "a.nc", tmp_path / "b.nc", variables="PACKED, outer/inner/v")
    found = tree_at(tmp_path / "b.nc")
    assert set(found.variables) == {"packed", "time", "x", "edges", "height"}
    assert "v" in found["outer/inner"]


def test_a_sparse_source_stays_sparse(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 1000)
        file.createVariable("v", "f4", ("x",), zlib=True, chunksizes=(100,))[250:310] = 1
    fastchunk.convert(tmp_path / "a.nc", tmp_path / "b.zarr")
    assert zarr.open_array(tmp_path / "b.zarr/v").nchunks_initialized == 2
    fastchunk.convert(tmp_path / "a.nc", tmp_path / "c.nc")
    with h5py.File(tmp_path / "c.nc") as file:
        assert file["v"].id.get_num_chunks() == 2
    for name in "b.zarr", "c.nc":
        assert_identical(tree_at(tmp_path / name), tree_at(tmp_path / "a.nc"))


@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
def test_from_urls_to_a_url(tmp_path, server, days, name):
    paths, url = days(), f"memory://{tmp_path.name}/{name}"
    urls = [f"{server.url}/{path.name}" for path in paths]
    fastchunk.convert(urls, url, chunks={"lat": 1})
    with pytest.raises(FileExistsError):
        fastchunk.convert(urls, url)
    fastchunk.convert(urls[:2], url, overwrite=True)
    fsspec.filesystem("memory").get(f"/{tmp_path.name}/", str(tmp_path / "got"), recursive=True)
    assert [path.name for path in (tmp_path / "got").iterdir()] == [name]
    assert_identical(xarray.load_dataset(tmp_path / "got" / name), joined(paths[:2]))
    assert not (tmp_path / "got" / name / "t/c/0/5").exists()


def test_many_files_need_few_descriptors(tmp_path, days):
    paths = days(60)
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        fastchunk.convert("day*.nc", "a.zarr", chunks={"time": -1})
    """
    run_program(program, tmp_path)
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), joined(paths))


def test_floats_without_a_fill_value_join_those_with_nan(tmp_path):
    whole = xarray.Dataset({"v": ("t", [1, np.nan, 3, np.nan])}, {"t": range(4)})
    whole.isel(t=[0, 1]).to_netcdf(tmp_path / "a.nc", encoding={"v": {"_FillValue": None}})
    whole.isel(t=[2, 3]).to_zarr(tmp_path / "b.zarr")
    fastchunk.convert([tmp_path / "a.nc", tmp_path / "b.zarr"], tmp_path / "c.zarr")
    assert_identical(xarray.load_dataset(tmp_path / "c.zarr"), whole)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_strings_of_varying_length_with_a_fill_value(tmp_path, name):
    if not xarray_reads_a_fill_of_text():
        pytest.skip("this xarray cannot open the result")
    source, words = tmp_path / name, np.array(["\u00e9t\u00e9", "-", "", "ab"], object)
    if name == "a.nc":
        with netCDF4.Dataset(source, "w") as file:
            file.createDimension("x", 4)
            file.createDimension("c", 5)
            variable = file.createVariable("v", "S1", ("x", "c"), fill_value=b"-")
            variable._Encoding = "utf-8"
            variable[:] = words.astype(str)
    else:
        group = zarr.create_group(source, zarr_format=2)
        array = group.create_array("v", shape=(4,), dtype=str, fill_value="-")
        array[:], array.attrs["_ARRAY_DIMENSIONS"] = words, ["x"]
        zarr.consolidate_metadata(source)
    for origin, target in (name, "b.zarr"), ("b.zarr", "c.nc"):
        fastchunk.convert(tmp_path / origin, tmp_path / target)
        assert_identical(xarray.load_dataset(tmp_path / target), xarray.load_dataset(source))
