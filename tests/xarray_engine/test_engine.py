"""engine="fastchunk" against xarray's own engines."""

import pickle
from unittest import mock

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from support.arrays import assert_same
from support.programs import renames_open_files, run_program

import fastchunk
from fastchunk._datasets import xarray_internals as _internals
from fastchunk.xarray import _variables

DIMS = ("time", "y", "x")
RAW = np.random.default_rng(0).integers(-120, 120, (6, 20, 30))
ATTRIBUTES = {
    "plain": ("f4", {}),
    "packed": (
        "i2",
        {"scale_factor": np.float32(0.1), "add_offset": np.float32(280.3), "_FillValue": -7},
    ),
    "doubles": ("i2", {"scale_factor": 0.1, "add_offset": 280.3, "_FillValue": -7}),
    "mixed": ("i2", {"scale_factor": np.float32(0.1), "add_offset": 280.3}),
    "only_scaled": ("i4", {"scale_factor": np.float32(1 / 3)}),
    "only_offset": ("i1", {"add_offset": np.float32(0.7), "missing_value": 3}),
    "scaled_floats": ("f4", {"scale_factor": 0.1, "_FillValue": 5.0}),
    "two_fills": ("i2", {"_FillValue": -7, "missing_value": np.int16(9)}),
    "far_missing": ("f4", {"missing_value": 5.000000001}),
    "unsigned": ("i1", {"_Unsigned": "true", "_FillValue": -1, "scale_factor": np.float32(0.5)}),
    "times": ("i4", {"units": "days since 2000-01-01", "_FillValue": -7}),
    "big_endian": (">i2", {"scale_factor": 0.25}),
}
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*multiple fill values", "ignore:.*Consolidated metadata", "ignore:endian-ness"
)


def raw_dataset():
    def variable(dtype, attributes):
        typed = {
            k: np.dtype(dtype).type(v) if k == "_FillValue" else v for k, v in attributes.items()
        }
        return DIMS, RAW.astype(dtype), typed

    coordinates = {"x": np.arange(30.0), "label": ("y", [f"row {n}" for n in range(20)])}
    return xarray.Dataset({name: variable(*how) for name, how in ATTRIBUTES.items()}, coordinates)


@pytest.fixture(params=["zarr2", "zarr3", "deflated", "contiguous"])
def stored(request, tmp_path):
    """A path, and the engine that usually reads it."""
    dataset = raw_dataset()
    if request.param.startswith("zarr"):
        for variable in dataset.data_vars.values():  # JSON has no float32
            variable.attrs = {
                k: getattr(v, "item", lambda v=v: v)() for k, v in variable.attrs.items()
            }
        encoding = {name: {"chunks": (4, 7, 11)} for name in ATTRIBUTES}
        dataset.to_zarr(tmp_path / "data", zarr_format=int(request.param[-1]), encoding=encoding)
        return tmp_path / "data", "zarr"
    options = {"zlib": True, "chunksizes": (4, 7, 11)} if request.param == "deflated" else {}
    dataset.to_netcdf(
        tmp_path / "data", engine="netcdf4", encoding=dict.fromkeys(ATTRIBUTES, options)
    )
    return tmp_path / "data", "netcdf4"


@pytest.fixture
def only_natively():
    """Under this, xarray's own reading and unpacking of values fail."""
    return mock.patch.object(
        _variables.LazyArray, "_read_through_xarray", side_effect=AssertionError
    )


def assert_identical(found, expected):
    xarray.testing.assert_identical(found, expected)
    np.testing.assert_equal(found.encoding, expected.encoding)
    for name, variable in expected.variables.items():
        np.testing.assert_equal(found[name].encoding, variable.encoding)
        assert found[name].dtype == variable.dtype
        if variable.dtype.kind in "iuf":
            assert_same(found[name].values, variable.values)


@pytest.mark.parametrize(
    "options", [{}, {"decode_cf": False}, {"chunks": {}}, {"drop_variables": "plain"}]
)
def test_identical_to_xarrays_own(stored, isa, options):
    path, engine = stored
    with (
        xarray.open_dataset(path, engine="fastchunk", **options) as found,
        xarray.open_dataset(path, engine=engine, **options) as expected,
    ):
        assert found.packed.chunks == expected.packed.chunks
        assert_identical(found, expected)


def test_unpacking_is_fused(stored):
    with xarray.open_dataset(stored[0], engine="fastchunk") as dataset:
        for name in ATTRIBUTES.keys() - {"times"}:
            ours, *outer = _internals.layers_of(dataset[name].variable)
            assert type(ours) is _variables.LazyArray
            assert not any(hasattr(layer, "func") for layer in outer), name


@pytest.mark.parametrize(
    "key",
    [
        {},
        {"time": 2, "y": 3, "x": -1},
        {"time": slice(None, None, -2), "y": [5, 0, 5], "x": [29, 1]},
        {"y": xarray.DataArray([1, 19, 7], dims="p"), "x": xarray.DataArray([0, 3, -1], dims="p")},
        {"y": []},
    ],
)
def test_indexing_is_native(stored, only_natively, key):
    path, engine = stored
    expected = xarray.load_dataset(path, engine=engine)[list(ATTRIBUTES)].isel(key)
    with xarray.open_dataset(path, engine="fastchunk") as dataset, only_natively:
        found = dataset[list(ATTRIBUTES)].isel(key)
        for name in ATTRIBUTES:
            assert_same(found[name].values, expected[name].values)
            assert_same(found[name].T.values, expected[name].T.values)


def test_pickling_copying_and_writing_back(stored, tmp_path, only_natively):
    path, engine = stored
    expected = xarray.load_dataset(path, engine=engine)[["packed", "plain"]]
    with xarray.open_dataset(path, engine="fastchunk", cache=False) as dataset:
        with only_natively:
            dataset.packed.load()
        pickled = pickle.dumps(dataset)
        part = dataset[["packed", "plain"]].copy(deep=True)
        if engine == "zarr":
            part.to_zarr(tmp_path / "again", zarr_format=2 if (path / ".zgroup").exists() else 3)
        else:
            part.to_netcdf(tmp_path / "again")
    with pickle.loads(pickled) as copy, only_natively:
        assert_same(copy.plain.values, expected.plain.values)
    xarray.testing.assert_identical(
        xarray.load_dataset(tmp_path / "again", engine=engine), expected
    )


@pytest.mark.parametrize("engine", ["zarr", "netcdf4"])
def test_groups_trees_and_many_files(tmp_path, engine, only_natively):
    paths = [tmp_path / f"part{n}" for n in range(2)]
    for n, path in enumerate(paths):
        leaf = xarray.Dataset({"t": (DIMS, RAW + n)}, {"time": np.arange(6) + 6 * n})
        tree = xarray.DataTree.from_dict({"/": xarray.Dataset({"t": ("z", [n])}), "/a/b": leaf})
        tree.to_zarr(path) if engine == "zarr" else tree.to_netcdf(path, engine=engine)
    with xarray.open_datatree(path, engine="fastchunk") as found, only_natively:
        xarray.testing.assert_identical(found, tree)
    with xarray.open_datatree(path, engine="fastchunk", group="a") as found, only_natively:
        assert_same(found["b/t"].values, RAW + 1)
    with xarray.open_mfdataset(paths, engine="fastchunk", group="a/b") as found, only_natively:
        assert_same(found.t.values, np.concatenate([RAW, RAW + 1]))


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC"])
def test_netcdfs_oddities(tmp_path, file_format):
    with netCDF4.Dataset(path := tmp_path / "odd.nc", "w", format=file_format) as file:
        (
            file.createDimension("time", None),
            file.createDimension("x", 5),
            file.createDimension("y", 2),
        )
        file.createVariable("long", "f4", ("time", "x"))[:7] = 1
        file.createVariable("short", "i2", ("time", "x"))[:3] = 2
        file.createVariable("unwritten", "i4", ("x", "y"))
        file.createVariable("y", "f8", ("x", "y"))[:] = np.arange(10).reshape(5, 2)
        file.createVariable("scalar", "f8")[...] = 3
        file.createVariable("letters", "S1", ("x", "y"))[:] = b"a"
        if file_format == "NETCDF4":
            file.createVariable("time_last", "i8", ("x", "time"), zlib=True)[:] = RAW[0, :5, :7]
    assert_identical(*(xarray.load_dataset(path, engine=name) for name in ("fastchunk", "netcdf4")))


def test_urls_and_file_objects(tmp_path, server, only_natively):
    dataset = xarray.Dataset({"t": (DIMS, RAW)})
    dataset.to_zarr(tmp_path / "data.zarr")
    dataset.to_netcdf(tmp_path / "data.nc", encoding={"t": {"zlib": True}})
    options = {"engine": "fastchunk", "storage_options": {"headers": {"Accept": "*/*"}}}
    with only_natively, (tmp_path / "data.nc").open("rb") as stream:
        assert_same(xarray.load_dataset(stream, engine="fastchunk").t.values, RAW)
        for name in ("data.zarr", "data.nc"):
            assert_same(xarray.load_dataset(f"{server.url}/{name}", **options).t.values, RAW)


@renames_open_files
def test_a_file_that_is_replaced_after_opening_is_still_the_one_that_is_read(tmp_path):
    for name, values in (("a.nc", RAW), ("b.nc", -RAW)):
        xarray.Dataset({"t": (DIMS, values)}).to_netcdf(tmp_path / name)
    with xarray.open_dataset(tmp_path / "a.nc", engine="fastchunk") as dataset:
        (tmp_path / "b.nc").replace(tmp_path / "a.nc")
        assert_same(dataset.t.values, RAW)


def test_damage_names_the_variable_and_the_chunk(tmp_path):
    encoding = {"t": {"zlib": True, "chunksizes": (2, 20, 30)}}
    xarray.Dataset({"t": (DIMS, RAW)}).to_netcdf(path := tmp_path / "a.nc", encoding=encoding)
    with h5py.File(path, "r+") as file:
        file["t"].id.write_direct_chunk((4, 0, 0), b"junk")
    with pytest.raises(fastchunk.DecodeError, match=r"chunk \(2, 0, 0\) of /t in .*a\.nc"):
        xarray.load_dataset(path, engine="fastchunk")


def test_it_is_not_chosen_unasked_and_imports_little(tmp_path):
    program = """
        import sys, fastchunk.xarray
        engine = fastchunk.xarray.Engine()
        loaded = {"zarr", "h5py", "netCDF4", "numcodecs"} & sys.modules.keys()
        print(engine.guess_can_open("a.nc"), engine.guess_can_open("a.zarr"), loaded)
    """
    assert run_program(program, tmp_path, prelude="") == "False False set()"


def test_on_a_cluster_of_processes(tmp_path):
    dataset = xarray.Dataset({"t": (DIMS, RAW)})
    dataset.to_zarr(tmp_path / "data.zarr"), dataset.to_netcdf(tmp_path / "data.nc")
    program = """
        import logging, xarray
        from distributed import Client

        def forbid_falling_back():
            from fastchunk.xarray._variables import LazyArray
            del LazyArray._read_through_xarray

        if __name__ == "__main__":
            import fastchunk.xarray._values
            fastchunk.xarray._values.SMALL_VARIABLE = 0
            options = dict(host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL)
            with Client(n_workers=2, threads_per_worker=2, **options) as client:
                client.run(forbid_falling_back)
                for name in ("data.zarr", "data.nc"):
                    dataset = xarray.open_dataset(name, engine="fastchunk", chunks={"time": 1})
                    print(dataset.t.sum().compute().item())
    """
    assert run_program(program, tmp_path, silent=False).split() == [str(RAW.sum())] * 2


def test_a_file_that_this_process_is_writing(tmp_path):
    xarray.Dataset({"t": (DIMS, RAW)}).to_netcdf(
        path := tmp_path / "a.nc", encoding={"t": {"zlib": True}}
    )
    with netCDF4.Dataset(path, "a") as writer:
        writer["t"][:] = 7
        assert (xarray.load_dataset(path, engine="fastchunk").t == 7).all()


def test_an_external_link_and_netcdf_3_in_a_file_object(tmp_path):
    for name, values in (("other.h5", np.arange(5, 10)), ("main.h5", np.arange(5))):
        with h5py.File(tmp_path / name, "w") as file:
            file["data"], file["link"] = (
                values,
                h5py.ExternalLink(str(tmp_path / "other.h5"), "/data"),
            )
    dataset = xarray.load_dataset(tmp_path / "main.h5", engine="fastchunk")
    assert dataset.link.values.tolist() == [5, 6, 7, 8, 9]
    dataset.astype("i4").to_netcdf(tmp_path / "old.nc", format="NETCDF3_CLASSIC")
    with (tmp_path / "old.nc").open("rb") as stream:
        xarray.testing.assert_equal(xarray.load_dataset(stream, engine="fastchunk"), dataset)
