"""Targets are taken as each system spells them, and names that it cannot store are refused."""

import os
import stat
import subprocess
import sys

import pytest
import xarray
from xarray.testing import assert_identical

import fastchunk

DATASET = xarray.Dataset({"v": ("x", [1.0, 2.0])}, {"x": [0, 1]})
IS_WINDOWS = os.name == "nt"


@pytest.fixture
def source(tmp_path):
    DATASET.to_netcdf(path := tmp_path / "source.nc")
    return path


def test_a_target_that_ends_in_a_separator(tmp_path, source):
    fastchunk.convert(source, f"{tmp_path / 'a.zarr'}{os.sep}")
    assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), DATASET)


@pytest.mark.skipif(not IS_WINDOWS, reason="only Windows has this spelling")
@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
def test_a_target_that_is_spelt_as_a_long_path(tmp_path, source, name):
    for overwrite in False, True:
        fastchunk.convert(source, f"\\\\?\\{tmp_path / name}", overwrite=overwrite)
    assert_identical(xarray.load_dataset(tmp_path / name), DATASET)
    assert sorted(os.listdir(tmp_path)) == [name, "source.nc"]
    assert_identical(xarray.load_dataset(f"\\\\?\\{tmp_path / name}", engine="fastchunk"), DATASET)


def test_a_store_of_read_only_files_and_thumbnails_is_replaced(tmp_path, source):
    (-DATASET).to_zarr(target := tmp_path / "a.zarr")
    for name in "Thumbs.db", "desktop.ini", ".DS_Store":
        (target / name).touch()
    for path in target.rglob("*"):
        if path.is_file():
            path.chmod(stat.S_IREAD)
    fastchunk.convert(source, target, overwrite=True)
    assert_identical(xarray.load_dataset(target), DATASET)
    assert sorted(os.listdir(tmp_path)) == ["a.zarr", "source.nc"]


def test_an_old_store_that_cannot_be_removed_stays_whole(tmp_path, source, monkeypatch, caplog):
    def remove(path, usual=os.remove):
        if path.endswith("zarr.json"):
            raise PermissionError(path)
        usual(path)

    (-DATASET).to_zarr(target := tmp_path / "a.zarr")
    monkeypatch.setattr(os, "remove", remove)
    fastchunk.convert(source, target, overwrite=True)
    assert_identical(xarray.load_dataset(target), DATASET)
    (old,) = tmp_path.glob(".a.zarr.*.partial")
    assert old.name in caplog.text
    assert_identical(xarray.load_dataset(old, engine="zarr"), -DATASET)


@pytest.mark.parametrize("name", ["aux", "Com1.x", "a:b", "C:", "t.", "a*", "console"])
def test_names_that_windows_cannot_give_to_a_folder(tmp_path, name):
    (dataset := DATASET.rename(v=name)).to_netcdf(source := tmp_path / "source.nc")
    if IS_WINDOWS and name != "console":
        with pytest.raises(ValueError, match="Windows cannot have a folder named"):
            fastchunk.convert(source, tmp_path / "a.zarr")
        assert os.listdir(tmp_path) == ["source.nc"]
    else:
        fastchunk.convert(source, tmp_path / "a.zarr")
        assert_identical(xarray.load_dataset(tmp_path / "a.zarr"), dataset)


@pytest.mark.skipif(not IS_WINDOWS, reason="only Windows has code pages")
def test_a_name_that_netcdf_cannot_take(tmp_path, source):
    with pytest.raises(OSError, match="outside the system's encoding"):
        fastchunk.convert(source, tmp_path / "\N{SNOWMAN}.nc")
    assert os.listdir(tmp_path) == ["source.nc"]


def test_a_name_that_the_output_cannot_encode(tmp_path, source):
    command = [sys.executable, "-m", "fastchunk", "convert", source, "\N{SNOWMAN}.zarr"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert printed.startswith(rb"\u2603.zarr: ")
