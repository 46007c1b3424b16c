import os
import re
import subprocess
import sys
import termios

import numpy as np
import pytest
import xarray

from fastchunk._cli.command import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, days, all_are_large):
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


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize("names", [["d0.nc", "d1.nc", "d2.nc"], ["feb.nc", "jan.nc", "mar.nc"]])
def test_a_forgotten_target_does_not_cost_the_last_source(command, names, flags):
    for nth, name in enumerate(names):
        os.rename(f"day{nth}.nc", name)
    with pytest.raises(SystemExit, match=f"{names[-1]} is named like the sources"):
        command(*names, *flags)


@pytest.mark.parametrize("target", ["joined.nc", "era2000.nc"])
def test_a_target_beside_its_sources_is_replaced(command, target):
    os.rename("day0.nc", "era200001.nc")
    os.rename("day1.nc", "era200002.nc")
    command("era200001.nc", target)
    command("era200001.nc", "era200002.nc", target, "--overwrite")
    assert xarray.load_dataset(target).sizes["time"] == 8


def test_the_installed_command_shows_a_bar_on_a_terminal(tmp_path):
    xarray.Dataset({"v": ("x", np.arange(10**5))}).to_netcdf(tmp_path / "a.nc")
    script = os.path.join(os.path.dirname(sys.executable), "fastchunk")
    assert "example" in subprocess.check_output([script, "convert", "--help"], text=True)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([script, "convert", "a.nc", "a.zarr"], cwd=tmp_path, stderr=terminal, check=True)
    assert re.search(r"100%.*B/s", os.read(screen, 10**5).decode(), re.S)
    os.close(screen)
    os.close(terminal)
