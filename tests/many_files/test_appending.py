"""An append neither loses nor doubles a value."""

import multiprocessing
import os
import shutil
from itertools import count

import numpy as np
import pytest
import xarray
from support.many_files import concatenated
from xarray.testing import assert_identical

import fastchunk
from fastchunk._copy.destinations import ArrayDestination

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated metadata")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "layout", [{}, {"chunks": "time=-1"}, {"chunks": "time=4", "shards": "time=16"}]
)
@pytest.mark.parametrize("root", ["{}", "memory://{}"])
def test_month_after_month(tmp_path, months, layout, root, caplog):
    paths, target = months(5), root.format((tmp_path / "all.zarr").as_posix())
    fastchunk.convert(paths[:2], target, **layout)
    for sources in paths[2], paths[3:], paths[4]:
        fastchunk.convert(sources, target, append=True)
    assert "already holds all of this" in caplog.text
    for consolidated in True, False:
        found = xarray.load_dataset(target, engine="zarr", consolidated=consolidated)
        assert_identical(found, concatenated(paths))


@pytest.mark.parametrize("consolidated", [True, False])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_to_a_store_that_xarray_wrote(tmp_path, zarr_format, consolidated):
    variables = {
        "v": ("t", [1.5, np.nan, 3, 4]),
        "is": ("t", [True, False] * 2),
        "s": ("t", [b"a", b"bc"] * 2),
    }
    whole = xarray.Dataset(variables, {"t": [9, 7, 5, 1]})
    packing = {"v": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    options = {"zarr_format": zarr_format, "consolidated": consolidated, "encoding": packing}
    whole.isel(t=[0, 1]).to_zarr(tmp_path / "a.zarr", **options)
    whole.isel(t=[2]).to_netcdf(tmp_path / "b.nc")
    for source in tmp_path / "b.nc", whole.isel(t=[3]):
        fastchunk.convert(source, tmp_path / "a.zarr", append=True)
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), whole)


def test_refusals_change_nothing(tmp_path, months):
    paths = months(4)
    fastchunk.convert(paths[1], packed := tmp_path / "packed.zarr")
    fastchunk.convert(paths[1:3], floats := tmp_path / "floats.zarr")
    april = xarray.load_dataset(paths[3])
    before = contents(tmp_path)
    for source, target, cause in [
        (paths[2], packed, "t in .* cannot hold the values .* exactly.* new target"),
        (paths[0], floats, "must go on beyond 2020-03-31"),
        (paths[2:], floats, "must go on beyond"),
        (april.isel(time=[0, 1, 1]), floats, "never repeat"),
        (xarray.load_dataset(paths[2]) + 1, floats, "must go on beyond"),
        (april.assign_coords(lon=april.lon + 1), floats, "values of lon"),
        (april.drop_vars("t"), floats, "whether they have t"),
        (april.assign(u=april.t), floats, "whether they have u"),
        (
            april.assign_coords(time=april.time + np.timedelta64(1, "s")),
            floats,
            "time in .* cannot hold",
        ),
        (april, tmp_path / "none.zarr", "there is no"),
        (april, paths[0], "needs a Zarr target"),
    ]:
        with pytest.raises((ValueError, OSError), match=cause):
            fastchunk.convert(source, target, append=True)
    assert contents(tmp_path) == before


def append_and_die(source, target, steps):
    def fatal(function):
        def call(*arguments, **options):
            if next(calls) == steps:
                os._exit(9)
            return function(*arguments, **options)

        return call

    calls = count()
    ArrayDestination.write, os.replace = fatal(ArrayDestination.write), fatal(os.replace)
    fastchunk.convert(source, target, append=True, memory="40kB", threads=1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_kill_at_each_step(tmp_path, months, zarr_format):
    paths, context = months(3, packed=False), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fastchunk._convert.job"])
    old, new = concatenated(paths[:2]), concatenated(paths)
    old.drop_encoding().to_zarr(
        tmp_path / "old.zarr", zarr_format=zarr_format, encoding={"t": {"chunks": (16, 5, 6)}}
    )
    lengths = set()
    for steps in count():
        shutil.copytree(tmp_path / "old.zarr", target := tmp_path / f"{steps}.zarr")
        (child := context.Process(target=append_and_die, args=(paths[2], target, steps))).start()
        child.join()
        lengths.add(length := (found := xarray.load_dataset(target)).sizes["time"])
        assert_identical(found, old if length == 60 else new)
        assert xarray.open_dataset([target], engine="fastchunk").sizes["time"] in (60, 91)
        fastchunk.convert(paths[2], target, append=True)
        assert_identical(xarray.load_dataset(target), new)
        assert_identical(xarray.load_dataset(target, consolidated=False), new)
        if child.exitcode != 9:
            break
    assert (child.exitcode, lengths) == (0, {60, 91})
    assert steps > 5


def test_of_two_appends_at_once_one_is_refused(tmp_path, months, monkeypatch):
    def meanwhile(*arguments, usual=ArrayDestination.write):
        with pytest.raises(FileExistsError, match="another conversion"):
            fastchunk.convert(paths[3], target, append=True)
        usual(*arguments)

    fastchunk.convert((paths := months(4))[:2], target := tmp_path / "a.zarr")
    monkeypatch.setattr(ArrayDestination, "write", meanwhile)
    fastchunk.convert(paths[2], target, append=True)
    assert_identical(xarray.load_dataset(target), concatenated(paths[:3]))


def test_times_that_are_floats_and_count_from_each_midnight(tmp_path):
    for day in 1, 2:
        time = "time", [60.1, 120.37], {"units": f"seconds since 2020-01-0{day}"}
        xarray.Dataset(coords={"time": time}).to_netcdf(tmp_path / "day.nc")
        fastchunk.convert(tmp_path / "day.nc", tmp_path / "a.zarr", append=day == 2)
    found = xarray.load_dataset(tmp_path / "a.zarr", decode_times=False).time
    np.testing.assert_allclose(found, [60.1, 120.37, 86460.1, 86520.37], rtol=1e-15)
