"""A conversion that cannot be right is refused, and one that fails leaves no target."""

import os
import re
import shutil
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from distributed import Client, LocalCluster
from support.links import make_link
from support.programs import without_sanitizers
from xarray.testing import assert_identical

import fastchunk
from fastchunk._copy.destinations import ArrayDestination
from fastchunk._copy.running import Copier


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("units of t: None and K", lambda d: d.assign(t=d.t.assign_attrs(units="K"))),
        (
            "calendar of time",
            lambda d: d.assign_coords(time=d.time.assign_attrs(calendar="noleap")),
        ),
        ("dtype of mask", lambda d: d.assign(mask=d.mask.astype("f4"))),
        ("values of lat", lambda d: d.assign_coords(lat=-d.lat)),
        ("values of mask", lambda d: d.assign(mask=-d.mask)),
        ("length of lon", lambda d: d.isel(lon=slice(1, None))),
        ("dimensions of mask", lambda d: d.assign(mask=d.mask.T)),
        ("whether they have mask", lambda d: d.drop_vars("mask")),
    ],
)
def test_files_that_do_not_fit_together(tmp_path, days, cause, change):
    paths = days(change=lambda nth, dataset: change(dataset) if nth == 2 else dataset)
    both = re.escape(f"{paths[0]} and {paths[2]}")
    with pytest.raises(ValueError, match=f"{both} differ in .*{cause}"):
        fastchunk.convert(paths, tmp_path / "a.zarr", along="time")
    assert len(contents(tmp_path)) == 3


@pytest.mark.parametrize(
    ("cause", "target", "options"),
    [
        ("dimensions are time, lat, lon", "a.zarr", {"chunks": "depth=3"}),
        ("like 'time=-1", "a.zarr", {"chunks": "time"}),
        ("whole number", "a.zarr", {"chunks": {"time": 0}}),
        ("whole chunks", "a.zarr", {"chunks": "lat=2", "shards": "lat=3"}),
        ("needs a Zarr target", "a.nc", {"shards": "lat=3"}),
        ("one of zstd", "a.nc", {"compression": "rar"}),
        ("from 0 to 9", "a.nc", {"compression": "deflate:10"}),
        ("at least", "a.nc", {"memory": "1 kb"}),
        ("no variable 'q'", "a.nc", {"variables": ["q"]}),
        ("must end in", "a.txt", {}),
        ("overlaps the source", "day1.nc", {"overwrite": True}),
        ("overlaps the source", "link.nc", {"overwrite": True}),
        ("not a Zarr store", "photos.zarr", {"overwrite": True}),
        ("exists", "photos.zarr", {}),
        ("does not exist", "none/a.zarr", {}),
    ],
)
def test_mistakes(tmp_path, days, cause, target, options):
    paths = days()
    if target == "link.nc":
        make_link(tmp_path / target, paths[0])
    (tmp_path / "photos.zarr/2020").mkdir(parents=True)
    before = contents(tmp_path)
    with pytest.raises((ValueError, OSError), match=cause):
        fastchunk.convert(paths, tmp_path / target, **options)
    assert contents(tmp_path) == before


def test_a_target_inside_a_source_or_around_one(tmp_path, days):
    fastchunk.convert(days(), outer := tmp_path / "a.zarr")
    with pytest.raises(ValueError, match="overlaps"):
        fastchunk.convert(outer, outer / "b.nc")
    inner = (tmp_path / "day0.nc").rename(outer / "day0.nc")
    with pytest.raises(ValueError, match="overlaps"):
        fastchunk.convert(inner, outer, overwrite=True)


@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
@pytest.mark.parametrize("fault", ["full disk", "interrupt", "changed source"])
def test_an_old_target_survives(tmp_path, days, monkeypatch, name, fault):
    def fail(*arguments):
        blobs = run(*arguments)
        if fault != "changed source":
            raise OSError(28, "full") if fault == "full disk" else KeyboardInterrupt
        os.utime(paths[1], (0, 0))
        return blobs

    paths, run = days(), Copier.run
    fastchunk.convert(paths[0], tmp_path / name)
    before = contents(tmp_path)
    monkeypatch.setattr(Copier, "run", fail)
    with pytest.raises((OSError, KeyboardInterrupt)):
        fastchunk.convert(paths, tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


def test_what_a_killed_process_leaves_cannot_be_opened(tmp_path, days):
    days()
    program = """if True:
        import os, fastchunk
        from fastchunk._convert.job import Job
        Job._check_sources = lambda _: os.kill(os.getpid(), 9)
        fastchunk.convert("day*.nc", "a.zarr")
    """
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode in (-9, 9)
    (left,) = (path for path in tmp_path.iterdir() if path.is_dir())
    assert left.name.endswith(".partial")
    assert list(left.glob("t/c/*"))
    with pytest.raises(FileNotFoundError):
        zarr.open(left, mode="r")


@without_sanitizers
@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker(tmp_path, days):
    def die_in_the_third_slab(mark):
        from fastchunk._copy.destinations import ArrayDestination

        def write(*arguments, usual=ArrayDestination.write, calls=[]):  # noqa: B006
            usual(*arguments)
            calls.append(None)
            if len(calls) == 3 and not os.path.exists(mark):
                open(mark, "w").close()
                os.kill(os.getpid(), 9)

        ArrayDestination.write = write

    paths = days(9)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        client.run(die_in_the_third_slab, str(tmp_path / "killed"))
        fastchunk.convert(
            paths, tmp_path / "a.zarr", chunks="time=5,lat=2", memory=2500, client=client
        )
    assert (tmp_path / "killed").exists()
    expected = xarray.concat(map(xarray.load_dataset, paths), "time", "minimal")
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), expected)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("records", [[], ["i1"], ["i2", "f8"]])
def test_a_netcdf3_file_that_is_cut_short(tmp_path, kind, records):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w", format=kind) as file:
        file.history = "long " * 99
        file.createDimension("time", None)
        file.createDimension("x", 101)
        file.createVariable("x", "f8", ("x",))[:] = 1
        for dtype in records:
            file.createVariable(f"of_{dtype}", dtype, ("time", "x"))[:4] = 1
    fastchunk.convert(source, tmp_path / "whole.zarr")
    for size in os.path.getsize(source) - 1, 60:
        os.truncate(source, size)
        with pytest.raises(OSError, match=r"a\.nc .* is cut short"):
            fastchunk.convert(source, tmp_path / "a.zarr")


def test_what_cannot_be_kept_is_refused_by_name_unless_it_is_left_out(tmp_path):
    with netCDF4.Dataset(source := tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("lists", file.createVLType("i4", "list"), ("x",))
        file.createVariable("v", "i4", ("x",))[:] = 5
    with h5py.File(source, "r+") as file:
        file["cells"] = np.array([file["v"].ref], h5py.ref_dtype)
    for names, cause in (
        ("lists", "lists in .* varying length"),
        ("cells", "cells in .*a.nc"),
        (None, "`variables`"),
    ):
        with pytest.raises(ValueError, match=cause):
            fastchunk.convert(source, tmp_path / "b.nc", variables=names)
    fastchunk.convert(source, tmp_path / "b.nc", variables="v")
    assert xarray.load_dataset(tmp_path / "b.nc").v.values.tolist() == [5, 5]


def test_a_pattern_that_matches_the_same_times_twice(tmp_path, days):
    shutil.copy(days(1, unlimited_dims=["time"])[0], tmp_path / "day0 (copy).nc")
    with pytest.raises(ValueError, match="overlap in time"):
        fastchunk.convert(tmp_path / "day*.nc", tmp_path / "a.zarr")


def test_zarr_without_names_for_its_dimensions(tmp_path):
    zarr.create_group(source := tmp_path / "a.zarr").create_array("v", data=np.arange(3))
    with pytest.raises(ValueError, match=r"v in .*a\.zarr has no names for its dimensions"):
        fastchunk.convert(source, tmp_path / "b.nc")
    with pytest.raises(ValueError, match=r"one Zarr array.*copy"):
        fastchunk.convert(source / "v", tmp_path / "b.nc")


@pytest.mark.parametrize("moved", ["source", "part of source", "target", "chunk", "scratch"])
def test_what_is_moved_away_in_mid_run_is_an_error(tmp_path, monkeypatch, moved):
    values = np.arange(1, 64**3 + 1.0).reshape(64, 64, 64)
    dataset = xarray.Dataset({"v": (("t", "y", "x"), values)})
    dataset.to_zarr(
        tmp_path / "a.zarr", encoding={"v": {"chunks": (1, 64, 64)}}, consolidated=False
    )
    pattern = {
        "source": "a.zarr",
        "part of source": "a.zarr/v/c/63",
        "target": ".b.zarr.*.partial/v/c/../..",
        "chunk": ".b.zarr.*.partial/v/c/0/0/0",
        "scratch": "fastchunk-scratch-*",
    }[moved]

    def write_and_move(*arguments, usual=ArrayDestination.write):
        usual(*arguments)
        for path in [] if (tmp_path / "away").exists() else tmp_path.glob(pattern):
            path.resolve().rename(tmp_path / "away")

    monkeypatch.setattr(ArrayDestination, "write", write_and_move)
    monkeypatch.setattr("fastchunk._copy.plan._COST_TO_WRITE_SCRATCH", 0)
    with pytest.raises(OSError, match=r"has gone|moved"):
        fastchunk.convert(
            tmp_path / "a.zarr",
            tmp_path / "b.zarr",
            chunks="t=-1,y=4,x=4",
            memory="300kB",
            threads=1,
        )
    assert {path.name for path in tmp_path.iterdir()} <= {"a.zarr", "away"}


def test_the_budget_that_an_error_asks_for_is_enough(tmp_path, days):
    paths = days()
    with pytest.raises(ValueError, match="at least") as refusal:
        fastchunk.convert(paths, tmp_path / "a.zarr", memory=2)
    least = int(re.search(r"(\d+) bytes\)", str(refusal.value))[1])
    fastchunk.convert(paths, tmp_path / "a.zarr", memory=least)
    assert xarray.load_dataset(tmp_path / "a.zarr").t.shape == (12, 6, 10)


@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes of files")
def test_a_private_target_stays_private(tmp_path, days, name):
    fastchunk.convert(paths := days(), target := tmp_path / name)
    target.chmod(0o700)
    fastchunk.convert(paths, target, overwrite=True)
    assert target.stat().st_mode & 0o777 == 0o700


def test_names_that_a_disk_cannot_tell_apart(tmp_path, monkeypatch):
    """This simulates a disk that ignores letter case."""
    xarray.Dataset({"T": ("x", [1, 2]), "t": ("x", [3, 4])}).to_netcdf(tmp_path / "a.nc")
    mkdir = os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, *mode: mkdir(re.sub(r"\bT$", "t", path), *mode))
    with pytest.raises(ValueError, match="cannot tell t from another name"):
        fastchunk.convert(tmp_path / "a.nc", tmp_path / "a.zarr")
    assert os.listdir(tmp_path) == ["a.nc"]


@pytest.mark.parametrize(
    ("cause", "target", "variables"),
    [
        ("first character", "a.nc", {"v": ("x", [b"N", b"NA"], {}, {"_FillValue": b"NA"})}),
        ("can be named", "a.zarr", {"a\\b": ("x", [1, 2])}),
    ],
)
def test_what_the_target_would_change_silently(tmp_path, cause, target, variables):
    if target == "a.nc":
        xarray.Dataset(variables).to_zarr(source := tmp_path / "source.zarr", zarr_format=2)
    else:
        xarray.Dataset(variables).to_netcdf(source := tmp_path / "source.nc")
    with pytest.raises(ValueError, match=cause):
        fastchunk.convert(source, tmp_path / target)


def test_a_pattern_whose_files_rise_and_fall(tmp_path):
    for nth, times in enumerate([[0, 1], [5, 4]]):
        xarray.Dataset(coords={"t": times}).to_netcdf(tmp_path / f"{nth}.nc")
    with pytest.raises(ValueError, match="whether t rises or falls"):
        fastchunk.convert(tmp_path / "*.nc", tmp_path / "a.zarr")
