import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
import xarray

import fastchunk
from fastchunk._cli.command import main

SCRIPT = shutil.which("fastchunk", path=sysconfig.get_path("scripts"))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, days):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fastchunk", "convert", *arguments])
        main()
        return capsys.readouterr()

    days()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return run


def test_it_prints_the_sizes_and_no_bar_without_a_terminal(command):
    printed = command("day*.nc", "a.zarr", "--chunks", "time: -1, Lat = 2", "--memory", "2 gb")
    assert re.fullmatch(r"a\.zarr: [\d.]+ kB, from [\d.]+ kB, in [\d.]+ s\n", printed.out)
    assert printed.err == ""
    assert xarray.load_dataset("a.zarr").t.encoding["chunks"] == (12, 2, 10)


def test_a_dry_run_writes_nothing(command):
    printed = command("day*.nc", "a.nc", "--chunks=time=-1", "--dry-run").out
    assert re.search(r"t: .*chunks of \(12, 6, 10\)\n +one pass.* of memory; no scratch", printed)
    assert len(os.listdir()) == 3


def test_a_mistake_is_one_line(command):
    with pytest.raises(SystemExit, match=r"^fastchunk: no file matches night\*\.nc$"):
        command("night*.nc", "a.zarr")


@pytest.mark.parametrize(
    "names", [["d0.nc", "d1.nc", "d2.nc"], ["mar.nc", "feb.nc"], ["a.nc", "b.nc"]]
)
def test_a_forgotten_target_does_not_cost_the_last_source(command, names):
    for nth, name in enumerate(names):
        os.rename(f"day{nth}.nc", name)
    with pytest.raises(SystemExit, match=f"{names[-1]} holds data that goes with the sources"):
        command(*names, "--overwrite")


@pytest.mark.parametrize(("first", "second"), [("t", "u"), ("t", "t")])
def test_nor_one_with_other_variables_or_another_member_of_an_ensemble(command, first, second):
    for nth, name in enumerate([first, second]):
        xarray.Dataset({name: ("x", [nth, 2])}, {"x": [0, 1]}).to_netcdf(f"run{nth}.nc")
    with pytest.raises(SystemExit, match="goes with the sources"):
        command("run0.nc", "run1.nc", "--overwrite")


@pytest.mark.parametrize("start", [[sys.executable, "-m", "fastchunk"], [SCRIPT]])
def test_there_is_one_command(tmp_path, days, start):
    def run(*arguments):
        return subprocess.run([*start, *arguments], cwd=tmp_path, capture_output=True, text=True)

    days()
    assert run("--version").stdout == f"fastchunk {fastchunk.__version__}\n"
    assert "*.nc" in run(".").stderr
    assert run("convert", "day*.nc", "a.zarr").returncode == 0
    assert "t: native" in run("a.zarr").stdout


def test_a_folder_of_files_and_a_group_get_advice(command):
    with pytest.raises(SystemExit, match=r"folder of \.nc files.*\*\.nc"):
        command(".", "../a.zarr")
    with pytest.raises(ValueError, match=r"folder of \.nc files"):
        xarray.open_dataset(".", engine="fastchunk")
    command("day*.nc", "a.zarr")
    with pytest.raises(ValueError, match=r"is a group.* such as a\.zarr/lat"):
        fastchunk.read("a.zarr")


@pytest.mark.parametrize("target", ["joined.nc", "era2000.nc"])
def test_a_target_beside_its_sources_is_replaced(command, target):
    os.rename("day0.nc", "era200001.nc")
    os.rename("day1.nc", "era200002.nc")
    command("era200001.nc", target)
    command("era200001.nc", "era200002.nc", target, "--overwrite")
    assert xarray.load_dataset(target).sizes["time"] == 8


def test_the_installed_command_shows_a_bar_on_a_terminal(tmp_path):
    termios = pytest.importorskip("termios")
    xarray.Dataset({"v": ("x", np.arange(10**5))}).to_netcdf(tmp_path / "a.nc")
    assert "example" in subprocess.check_output([SCRIPT, "convert", "--help"], text=True)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([SCRIPT, "convert", "a.nc", "a.zarr"], cwd=tmp_path, stderr=terminal, check=True)
    assert re.search(r"100%.*B/s", os.read(screen, 10**5).decode(), re.S)
    os.close(screen)
    os.close(terminal)


def test_the_bar_moves_while_sources_are_opened(tmp_path, days, monkeypatch):
    def slowly(*arguments, usual=netCDF4.Dataset, **options):
        drawn = len(frames)
        assert any(len(set(frames[drawn:])) > 1 or time.sleep(0.02) for _ in range(500))
        return usual(*arguments, **options)

    frames, paths = [], days(2)
    screen = SimpleNamespace(write=frames.append, isatty=lambda: True, flush=lambda: None)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(netCDF4, "Dataset", slowly)
    fastchunk.convert(paths, tmp_path / "a.zarr", progress=True)
    assert "opening 1 of 2" in "".join(frames)
