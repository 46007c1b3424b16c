"""Memory keeps to the budget, and time follows what is stored."""

import os

import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from support.links import make_link
from support.programs import on_linux, run_program, without_sanitizers

import fastchunk

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")

LONG = 12 * 2**20


def small_then_large(folder):
    for nth, length in enumerate([1, 3000, 3000]):
        values = np.ones((length, 4000), "f4")
        xarray.Dataset(
            {"v": (("t", "x"), values)}, {"t": np.arange(length) + 3000 * nth}
        ).to_netcdf(folder / f"{nth}.nc")
    return "*.nc"


def long_coordinates(folder):
    for nth in range(2):
        times = (
            "t",
            np.arange(LONG // 2, dtype="f8"),
            {"units": f"seconds since {2000 + nth}-01-01"},
        )
        xarray.Dataset(coords={"t": times}).to_netcdf(folder / f"{nth}.nc")
    return "*.nc"


def times_and_records(folder):
    group = zarr.create_group(folder / "a.zarr")
    for name, dtype in {"when": "M8[s]", "pair": "i4,f4"}.items():
        values = np.arange(LONG).view(dtype)
        group.create_array(
            name, data=values, chunks=(2**17,), dimension_names=["x"], compressors=None
        )
    return "a.zarr"


def chunks_of_one_element(folder):
    with netCDF4.Dataset(folder / "a.nc", "w") as file:
        dims = file.createDimension("a", 3000), file.createDimension("b", 100)
        variable = file.createVariable("v", "f4", dims, chunksizes=(1, 1))
        for row in range(0, 3000, 10):
            variable[row : row + 10] = 1
    return "a.nc"


def at_a_url(folder):
    values = np.random.default_rng(0).random((96, 2**17))
    xarray.Dataset({"v": (("t", "x"), values)}).to_netcdf(
        folder / "a.nc", encoding={"v": {"chunksizes": (1, 2**17)}}
    )
    return "{url}/a.nc"


@on_linux
@without_sanitizers
@pytest.mark.parametrize(
    "write",
    [small_then_large, long_coordinates, times_and_records, chunks_of_one_element, at_a_url],
)
def test_the_budget_covers_everything(tmp_path, server, write):
    xarray.Dataset({"v": ("x", [1.0])}).to_netcdf(tmp_path / "first.nc4")
    program = """
        fastchunk.convert(sys.argv[2], "first.zarr")
        before = status("VmRSS")
        fastchunk.convert(sys.argv[1], "b.zarr", memory="64MiB")
        print(status("VmHWM") - before)
    """
    sources = write(tmp_path).format(url=server.url), f"{server.url}/first.nc4"
    assert int(run_program(program, tmp_path, *sources)) < 64 * 1024


@pytest.mark.parametrize("length", [10**6, 10**9])
def test_time_follows_what_is_stored(tmp_path, length):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = file.createDimension("y", length), file.createDimension("x", length)
        variable = file.createVariable("v", "f4", dims, chunksizes=(500, 500), fill_value=-1)
        variable[777_777, -3:] = variable[0, :3] = [1, 2, 3]
    for source, target in ("a.nc", "b.zarr"), ("b.zarr", "c.nc"):
        fastchunk.convert(tmp_path / source, tmp_path / target)
    with netCDF4.Dataset(tmp_path / "c.nc") as file:
        assert file["v"][777_777, -4:].tolist() == [None, *file["v"][0, :3]] == [None, 1, 2, 3]


@pytest.fixture
def sparse_chunks(tmp_path):
    """The folder of the only stored chunk of a huge array in a.zarr."""
    group = zarr.create_group(tmp_path / "a.zarr")
    layout = {"shape": (47_000, 47_000), "chunks": (500, 500), "dimension_names": ["y", "x"]}
    group.create_array("v", dtype="f4", fill_value=np.nan, **layout)[0, :3] = [1, 2, 3]
    return tmp_path / "a.zarr/v/c/0"


def test_sparse_chunks_behind_a_link_are_converted(tmp_path, sparse_chunks):
    make_link(sparse_chunks, sparse_chunks.rename(tmp_path / "elsewhere"))
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / "b.zarr")
    assert zarr.open(tmp_path / "b.zarr/v")[0, :3].tolist() == [1, 2, 3]


def test_a_chunk_that_goes_from_behind_a_link_is_noticed(tmp_path, sparse_chunks, monkeypatch):
    def mkdir(path, *mode, usual=os.mkdir):  # The target is begun after the source has been opened.
        (sparse_chunks / "0").unlink(missing_ok=True)
        usual(path, *mode)

    make_link(sparse_chunks, sparse_chunks.rename(tmp_path / "elsewhere"))
    os.utime(sparse_chunks, (0, 0))
    monkeypatch.setattr(os, "mkdir", mkdir)
    with pytest.raises(OSError, match="has been changed"):
        fastchunk.convert(tmp_path / "a.zarr", tmp_path / "b.zarr")


def test_sparse_chunks_that_cannot_be_listed_are_not_left_out(tmp_path, sparse_chunks, monkeypatch):
    def scandir(path, usual=os.scandir):
        if path == str(sparse_chunks):
            raise PermissionError(path)
        return usual(path)

    monkeypatch.setattr(os, "scandir", scandir)
    fastchunk.convert(tmp_path / "a.zarr", tmp_path / "b.zarr")
    assert zarr.open(tmp_path / "b.zarr/v")[0, :3].tolist() == [1, 2, 3]


def test_a_huge_empty_variable_that_would_have_to_be_stored_is_refused(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("v", shape=(10**12,), dtype="i4", chunks=(10**6,), dimension_names=["x"])
    with pytest.raises(ValueError, match=r"v claims .* nearly none"):
        fastchunk.convert(tmp_path / "a.zarr", tmp_path / "a.nc")
