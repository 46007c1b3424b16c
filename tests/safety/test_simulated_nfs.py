"""Reads from a simulated NFS server. No real server takes part: see simulated_nfs.c."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.preload import needs_preloading, preload
from support.programs import run_program

pytestmark = needs_preloading


@pytest.fixture
def run_on_nfs(tmp_path, monkeypatch):
    preload(Path(__file__).with_name("simulated_nfs.c"), tmp_path, monkeypatch)
    return lambda program: run_program(program, tmp_path)


def test_changes_are_seen_when_the_clock_of_the_server_is_behind(tmp_path, run_on_nfs):
    zarr.create_array(tmp_path / "a", data=np.ones(8, "u1"), compressors=zarr.codecs.Crc32cCodec())
    program = """
        array = fastchunk.open("a", cache=2**20, strict=True)
        for value in range(10):
            with open("a/c/0", "r+b") as chunk:
                chunk.write(numcodecs.CRC32C().encode(np.full(8, value, "u1")))
            print(array[0], end="")
    """
    assert run_on_nfs(program) == "0123456789"


def test_a_file_is_cached_once_its_timestamp_has_settled(tmp_path, run_on_nfs):
    zarr.create_array(tmp_path / "a", data=np.ones(8, "u1"))
    program = """
        array = fastchunk.open("a", cache=2**20, strict=True)
        array[0]
        time.sleep(2.1)
        array[0]
        open("a/c/0.stale", "w").close()  # From here on, only the cache has the values.
        print(array[0])
    """
    assert run_on_nfs(program) == "1"


def test_a_shard_that_another_client_replaces_is_read_again(tmp_path, run_on_nfs):
    old = np.random.default_rng(0).integers(1, 256, (8, 2**20), "u1")
    new = old[::-1].copy()
    new[:2] = 0  # These chunks are absent, so what was read from the old shard must be cleared.
    for name, values in {"a": old, "new": new}.items():
        zarr.create_array(tmp_path / name, data=values, chunks=(1, 2**20), shards=old.shape)
    shutil.copy(tmp_path / "new/c/0/0", tmp_path / "a/c/0/0.next")
    run_on_nfs("np.save('result', fastchunk.read('a', threads=1, strict=True))")
    assert_same(np.load(tmp_path / "result.npy"), new)


def test_a_file_that_stays_stale_is_an_error(tmp_path, run_on_nfs):
    zarr.create_array(tmp_path / "a", data=np.ones(8, "u1"))
    (tmp_path / "a/c/0.stale").touch()
    program = """
        try:
            fastchunk.read("a")
        except OSError as error:
            print(error.errno)
    """
    assert run_on_nfs(program) == str(errno.ESTALE)
