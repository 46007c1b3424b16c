"""Processes and threads that write parts of one local chunk or shard lose nothing."""

import os
from pathlib import Path

import pytest
from support.preload import needs_preloading, preload
from support.programs import run_program, without_sanitizers
from support.writers import run_writers

pytestmark = without_sanitizers
LAYOUTS = ["chunk", "shard", "left to zarr", "shard left to zarr"]
LEFT_OVER = """
import pathlib
print([p.name for p in pathlib.Path("a").rglob("*") if p.name[-1] != "0" and p.is_file()
       and p.name not in ("zarr.json", ".zarray", ".zattrs")])
"""


def on_a_simulated_disk(test):
    for mark in needs_preloading:
        test = mark(test)
    return test


@pytest.fixture
def simulated_disk(tmp_path, monkeypatch):
    preload(Path(__file__).with_name("simulated_disk.c"), tmp_path, monkeypatch)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_processes_by_every_route(tmp_path, layout):
    program = f"""
routes = ["plain", "pipeline", "wrapped", "subclass", "fsspec"]
print(lost_rows(os.path.abspath("a"), {layout!r}, routes))
{LEFT_OVER}"""
    assert run_writers(program, tmp_path).split() == ["0", "[]"]


def test_processes_whose_arrays_have_their_own_indexing(tmp_path):
    program = 'print(lost_rows("a", "chunk", ["own indexing"] * 2))'
    assert run_writers(program, tmp_path) == "0"


def test_threads_whose_writes_fall_back_to_zarr(tmp_path):
    program = """
        for place, route in ("a", "subclass"), (zarr.storage.MemoryStore(), "plain"):
            for layout in "left to zarr", "shard left to zarr":
                routes = ["plain", "pipeline", route]
                print(lost_rows(place, layout, routes, worker=threading.Thread))
    """
    assert run_writers(program, tmp_path).split() == ["0"] * 4


@on_a_simulated_disk
@pytest.mark.usefixtures("simulated_disk")
def test_processes_on_a_file_system_without_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_LOCKS", "1")
    program = f"""
for layout in LAYOUTS:
    print(lost_rows("a", layout, ["plain", "plain", "pipeline"]))
{LEFT_OVER}"""
    assert run_writers(program, tmp_path).split() == [*"0000", "[]"]


@pytest.mark.parametrize("has_child", [False, True][: 1 + hasattr(os, "fork")])
def test_a_writer_that_is_killed_in_its_turn_blocks_nobody(tmp_path, has_child):
    program = f"""
array = zarr.create_array("a", data=np.ones(4, "i4"))
(writer := multiprocessing.Process(target=die_in_a_write, args=[{has_child}])).start()
writer.join()
assert abs(writer.exitcode) == 9
try:
    fastchunk.write(array, 3, 1)
finally:
    open("ended", "w").close()
print(array[:])
{LEFT_OVER}"""
    assert run_writers(program, tmp_path) == "[1 3 1 1]\n[]"


@on_a_simulated_disk
@pytest.mark.usefixtures("simulated_disk")
def test_a_new_file_is_on_disk_before_it_replaces_an_old_one(tmp_path, monkeypatch):
    monkeypatch.setenv("JOURNAL", str(journal := tmp_path / "journal"))
    program = """
        for layout in LAYOUTS:
            for route in "plain", "pipeline", "wrapped", "fsspec":
                lost_rows(os.path.abspath(f"{layout}{route}".replace(" ", "")), layout, [route], 3)
    """
    run_writers(program, tmp_path)
    synced, stored, replaced = set(), set(), 0
    for action, path, target in map(str.split, journal.read_text().splitlines()):
        if action == "sync":
            synced.add(path)
        elif target.endswith("0"):
            assert (path in synced) == (target in stored), target
            replaced += target in stored
            stored.add(target)
    assert replaced == 4 * 4 * 2


def test_writes_that_fall_back_stay_within_the_limit_on_open_files(tmp_path):
    program = """
        import resource, zarr
        from concurrent.futures import ThreadPoolExecutor
        layout = {"shape": (4, 160), "chunks": (4, 4), "dtype": str}
        arrays = [zarr.create_array(f"{n}.zarr", **layout) for n in range(8)]
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        list(ThreadPoolExecutor(8).map(lambda array: fastchunk.write(array, "x", 0), arrays))
        print(all((array[0] == "x").all() for array in arrays))
    """
    assert run_program(program, tmp_path) == "True"
