"""netCDF comes back from a conversion as it was, directly or by way of Zarr."""

import json
import shutil
import subprocess
import threading
import warnings
import zipfile

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import tensorstore
import xarray
import zarr
from support.netcdf_files import contents_of, netcdf_has, write_random
from support.programs import run_program
from xarray.testing import assert_identical

import fastchunk

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")


def header_of(path):
    if shutil.which("ncdump") is None:
        return None
    return subprocess.check_output(["ncdump", "-h", "-n", "file", path])


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def there_and_back(source, origin=None):
    folder = source.parent
    fastchunk.convert(origin or source, folder / "there.zarr")
    fastchunk.convert(folder / "there.zarr", folder / "back.nc")
    fastchunk.convert(origin or source, folder / "direct.nc")
    for path in folder.rglob("zarr.json"):
        json.loads(path.read_text(), parse_constant=refuse)
    for name in "direct.nc", "back.nc":
        assert contents_of(folder / name) == contents_of(source)
        assert header_of(folder / name) == header_of(source)
    return folder / "there.zarr"


@pytest.mark.parametrize("seed", range(40))
def test_random_files(tmp_path, seed):
    write_random(source := tmp_path / "a.nc", seed)
    there_and_back(source)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_from_a_url(tmp_path, server, kind):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w", format=kind) as file:
        file.title = "text"
        file.createDimension("time", None)
        file.createDimension("x", 3)
        file.createVariable("t", "f4", ("time", "x"), fill_value=-1)[:2] = np.arange(6).reshape(
            2, 3
        )
        file.createVariable("short", "i2", ("time", "x"))[:1] = 4
        file.createVariable("flags", "S1", ("x",))[:] = np.array([b"a", b"b", b""])
    there_and_back(source, f"{server.url}/a.nc")


def test_a_variable_may_use_a_dimension_that_its_own_group_hides(tmp_path):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        outer = file.createDimension("x", 3)
        inner = (group := file.createGroup("g")).createDimension("x", 3)
        group.createVariable("far", "i4", [outer])[:] = 1
        group.createVariable("near", "i4", [inner])[:] = 2
    there_and_back(source)


@pytest.mark.filterwarnings("ignore")
def test_a_fill_value_that_no_integer_can_equal_masks_nothing(tmp_path):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("x", 3)
        (variable := file.createVariable("v", "i2", ("x",)))[:] = [0, 1, 2]
        variable.setncattr("_FillVXXXX", np.nan)
    source.write_bytes(source.read_bytes().replace(b"XXXX", b"alue"))
    for path in there_and_back(source), tmp_path / "back.nc":
        assert xarray.load_dataset(path).v.values.tolist() == [0, 1, 2]


def test_nan_in_attributes_leaves_json_that_others_read(tmp_path):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 3)
        for name, missing in {"v": np.nan, "w": [np.nan, 1]}.items():
            (variable := file.createVariable(name, "f8", ("x",)))[:] = [0, 1, np.nan]
            variable.setncatts({"missing_value": missing, "valid_max": np.inf})
    store = there_and_back(source)
    folder = {"driver": "file", "path": f"{store.as_posix()}/v/"}
    opened = tensorstore.open({"driver": "zarr3", "kvstore": folder}).result()
    np.testing.assert_array_equal(opened.read().result(), [0, 1, np.nan])
    np.testing.assert_array_equal(xarray.load_dataset(store).w, [0, np.nan, np.nan])


@pytest.mark.parametrize("options", [{}, {"zlib": True}, {"compression": "bzip2"}])
def test_what_was_never_written_nor_filled_is_zeros(tmp_path, options):
    if "compression" in options and not netcdf_has("bzip2"):
        pytest.skip("this netCDF has no bzip2")
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 9999)
        for name, dtype in {"v": "f8", "c": "S1"}.items():
            file.createVariable(name, dtype, ("x",), fill_value=False, **options)
    [np.full(9999, 7.0) for _ in range(9)]
    fastchunk.convert(source, tmp_path / "a.zarr")
    assert not any(array[...].any() for _, array in zarr.open_group(tmp_path / "a.zarr").arrays())


def test_tiny_chunks_grow_unless_they_are_asked_for(tmp_path):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        dims = file.createDimension("a", None), file.createDimension("b", None)
        file.createVariable("v", "f4", dims, chunksizes=(1, 1))[:30, :20] = 1
    for chunks, expected in (None, (30, 20)), ("a=1,b=2", (1, 2)), ("a=1", (1, 20)):
        fastchunk.convert(source, tmp_path / "a.zarr", chunks=chunks, overwrite=True)
        assert zarr.open_array(tmp_path / "a.zarr/v").chunks == expected


@pytest.mark.parametrize("is_netcdf", [False, True])
def test_float16_and_booleans_in_plain_hdf5(tmp_path, is_netcdf):
    if is_netcdf:
        netCDF4.Dataset(tmp_path / "a.h5", "w").close()
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["half"], file["flags"] = np.arange(4, dtype="f2"), np.arange(3) > 0
        file["half"].attrs.update({"scale": np.float16(2), "is_raw": True, "units": "m"})
    program = """
        import xarray
        fastchunk.convert("a.h5", "a.zarr")
        for found in xarray.load_dataset("a.h5", engine="fastchunk"), xarray.load_dataset("a.zarr"):
            print(found.half.dtype, found.half.values.tolist(), found.flags.values.tolist())
    """
    expected = "float16 [0.0, 1.0, 2.0, 3.0] [False, True, True]"
    assert run_program(program, tmp_path, silent=False).splitlines() == [expected] * 2
    with pytest.raises(ValueError, match="netCDF cannot keep half"):
        fastchunk.convert(tmp_path / "a.zarr", tmp_path / "a.nc")


def test_a_folder_whose_name_is_not_ascii(tmp_path):
    (folder := tmp_path / "José").mkdir()
    dataset = xarray.Dataset({"v": ("x", np.arange(5))})
    fastchunk.convert(dataset, folder / "a.nc")
    fastchunk.convert(folder / "a.nc", folder / "b.nc")
    assert_identical(xarray.load_dataset(folder / "b.nc", engine="h5netcdf"), dataset)
    assert_identical(xarray.load_dataset(folder / "b.nc", engine="fastchunk"), dataset)


def test_text_behind_a_filter_that_netcdf_lacks(tmp_path):
    words = np.array([b"one", b"three"] * 500)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("words", data=words, **hdf5plugin.Bitshuffle())
    run_program('fastchunk.convert("a.h5", "a.zarr")', tmp_path)
    assert xarray.load_dataset(tmp_path / "a.zarr").words.values.tolist() == words.tolist()


def test_formulas_and_measures_come_along(tmp_path):
    variables = {name: ("z", [1.0, 2]) for name in ("a", "ps", "area", "other")}
    dataset = xarray.Dataset(variables, {"z": ("z", [0, 1], {"formula_terms": "ap: a ps: ps"})})
    dataset["ta"] = "z", [3, 4], {"cell_measures": "area: area"}
    dataset.to_netcdf(tmp_path / "a.nc")
    fastchunk.convert(tmp_path / "a.nc", tmp_path / "b.nc", variables="ta")
    assert_identical(xarray.load_dataset(tmp_path / "b.nc"), dataset.drop_vars("other"))


def test_consolidated_metadata_that_is_out_of_date_is_not_believed(tmp_path):
    xarray.Dataset({"v": ("x", [1, 2]), "gone": ("x", [0, 0])}).to_zarr(
        source := tmp_path / "a.zarr"
    )
    shutil.rmtree(source / "gone")
    zarr.open_array(source / "v").append(np.array([3]))
    fastchunk.convert(source, tmp_path / "b.zarr")
    assert_identical(
        xarray.load_dataset(tmp_path / "b.zarr"), xarray.Dataset({"v": ("x", [1, 2, 3])})
    )


def test_zarr_in_a_zip_and_on_a_server_that_cannot_list(tmp_path, server):
    whole = xarray.Dataset({"v": ("x", np.arange(4.0))}, {"x": range(4)})
    for nth in range(2):
        whole.isel(x=[2 * nth, 2 * nth + 1]).to_zarr(tmp_path / f"{nth}.zarr")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in tmp_path.glob("*.zarr/**/*"):
            archive.write(path, path.relative_to(tmp_path))
    for sources in f"zip://*.zarr::{tmp_path}/all.zip", [f"{server.url}/{n}.zarr" for n in (0, 1)]:
        fastchunk.convert(sources, tmp_path / "b.nc", overwrite=True)
        assert_identical(xarray.load_dataset(tmp_path / "b.nc"), whole)


@pytest.mark.parametrize("target", ["b.nc", "b.zarr"])
def test_numpys_types_in_zarr(tmp_path, target):
    arrays = {
        "when": np.array(["2020-01-01", "NaT"], "M8[s]"),
        "flag": np.array([True, False]),
        "bytes": np.array([b"abc", b"d"]),
        "text": np.array(["été", ""]),
    }
    group = zarr.create_group(tmp_path / "a.zarr")
    for name, values in arrays.items():
        group.create_array(name, data=values, dimension_names=["x"])
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / target)
    found = xarray.load_dataset(tmp_path / target)
    for name, values in arrays.items():
        np.testing.assert_array_equal(found[name], values)


def test_the_notes_of_release_0_2_are_read(tmp_path):
    notes = {
        "_nc_attribute_types": {"sky": {"weight": "<f4"}},
        "_nc_encodings": {
            "sky": {"enum": {"clear": 0, "cloudy": 1}, "enum_name": "sky_t"},
            "name": {"char_dim_name": "letters"},
        },
        "_nc_unlimited_dimensions": ["time"],
    }
    group = zarr.create_group(tmp_path / "a.zarr", attributes=notes)
    along = {"dimension_names": ["time"]}
    group.create_array("sky", data=np.array([0, 1], "u1"), attributes={"weight": 0.5}, **along)
    group.create_array("name", data=np.array([b"abc", b"d"]), **along)
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file.dimensions["time"].isunlimited()
        assert (file["sky"].datatype.enum_dict, file["sky"].weight.dtype) == (
            {"clear": 0, "cloudy": 1},
            "f4",
        )
        assert file["name"].dimensions == ("time", "letters")
        assert netCDF4.chartostring(file["name"][:]).tolist() == ["abc", "d"]


def test_beside_a_thread_that_uses_netcdf_and_adds_warning_filters(tmp_path, days):
    def meanwhile():
        while not is_done.wait(0.001):
            opened.t.compute()
            added.append(f"filter {len(added)}")
            warnings.filterwarnings("ignore", added[-1])

    paths, is_done, added = days(), threading.Event(), []
    with xarray.open_dataset(paths[0], cache=False) as opened:
        (thread := threading.Thread(target=meanwhile)).start()
        try:
            for name in ["a.nc", "a.zarr"] * 3:
                fastchunk.convert(paths, tmp_path / name, overwrite=True)
        finally:
            is_done.set()
            thread.join()
    patterns = [entry[1].pattern for entry in warnings.filters if entry[1]]
    assert added
    assert set(added) <= set(patterns)
    assert not any("is not recognized" in pattern for pattern in patterns)
