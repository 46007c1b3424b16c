import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr

import fastchunk
from fastchunk._cli.advise import _sample_shape
from fastchunk._cli.race import race


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "fastchunk", *arguments], capture_output=True, text=True
    )


def test_the_demo():
    done = command()
    assert done.returncode == 0
    assert f"{fastchunk.info().isa}, {fastchunk.info().threads} threads" in done.stdout
    assert len(re.findall(r"fastchunk .* GB/s .*x .* results equal", done.stdout)) == 2


def test_an_array_that_is_native(tmp_path):
    zarr.create_array(tmp_path, shape=(50, 60), chunks=(10, 10), dtype="f4", fill_value=np.nan)
    report = command(tmp_path).stdout
    assert re.search(r"decodes this array itself.*zstd.*zarr .* GB/s.*results equal", report, re.S)


def test_an_array_that_is_not(tmp_path):
    zarr.create_array(tmp_path, shape=(5,), dtype=str)
    assert "no fixed size" in command(tmp_path).stdout


def test_a_wrong_path_is_one_line(tmp_path):
    done = command(tmp_path / "nothing")
    assert done.returncode == 1
    assert re.fullmatch(r"fastchunk: .*nothing.*\n", done.stderr)


def test_the_sample_is_bounded():
    assert _sample_shape((10**6, 10**6), (1024, 1024), 4) == (1024, 64 * 1024)
    assert _sample_shape((10**6, 100), (10, 10), 1) == (4090, 100)


def test_different_results_are_not_timed():
    with pytest.raises(SystemExit, match="different values"):
        race("rival", lambda: np.zeros(3), lambda: np.ones(3))


@pytest.mark.parametrize("form", ["group", "zip", "h5"])
def test_every_array_is_listed_and_the_largest_timed(tmp_path, form):
    arrays = {
        "small": np.ones(9),
        "inner/large": np.arange(9000.0),
        "words": np.array(["a"], object),
    }
    if form == "h5":
        with h5py.File(path := tmp_path / "data.h5", "w") as file:
            file.update(arrays | {"words": ["a"], "nothing": h5py.Empty("f4")})
    else:
        group = zarr.create_group(path := tmp_path / "data")
        for name, values in arrays.items():
            group.create_array(name, data=values.astype("T") if name == "words" else values)
    if form == "zip":
        path = shutil.make_archive(tmp_path / "data", "zip", tmp_path, "data")
    report = command(path).stdout
    assert re.search(r"inner/large: native.*small: native.*words: left to", report, re.S)
    assert re.search(r"elements of \S*inner/large.*results equal", report, re.S)


def test_scaling(monkeypatch):
    monkeypatch.setenv("FASTCHUNK_NUM_THREADS", "3")
    rows = re.findall(r"^\| +(\d+) (?:\|.*x +){3}\|$", command("--scaling").stdout, re.M)
    assert rows == ["1", "2", "3"]
