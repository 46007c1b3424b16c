"""The files behind a virtual dataset: how they are found, opened and closed."""

import errno
import time
from unittest import mock

import h5py
import numpy as np
import pytest
from support.arrays import assert_same, orthogonal, sample
from support.links import make_link
from support.programs import run_program, without_sanitizers

import fastchunk
from fastchunk import _core


def write_virtual(folder, count, dtype="i4", first=1, **options):
    """Row n lies in its own file and holds `first + n`. Returns the path of the master file."""
    layout = h5py.VirtualLayout((count, 50), "i4")
    for n in range(count):
        with h5py.File(folder / f"{n}.h5", "w", libver="latest") as file:
            file.create_dataset("d", data=np.full(50, first + n, dtype), **options)
        layout[n] = h5py.VirtualSource(f"{n}.h5", "d", (50,))
    with h5py.File(folder / "master.h5", "w", libver="latest") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    time.sleep(0.05)  # Nothing is kept of a file that has only just changed.
    return folder / "master.h5"


@pytest.mark.parametrize("options", [{"compression": 1}, {"dtype": "i2"}, {"scaleoffset": 0}])
def test_more_files_than_descriptors(tmp_path, options):
    write_virtual(tmp_path, 110, **options)
    (tmp_path / "70.h5").unlink()
    program = """
        import h5py, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        array = fastchunk.open(h5py.File("master.h5")["d"])
        column = array[:, 3].tolist()
        assert array.points([range(110), 3]).tolist() == column
        assert array.read(np.s_[:, 3], dtype="f4").tolist() == column
        print(column)
    """
    expected = [-1 if n == 70 else n + 1 for n in range(110)]
    assert run_program(program, tmp_path) == str(expected)


@without_sanitizers
def test_running_out_of_descriptors_is_an_error(tmp_path):
    write_virtual(tmp_path, 3, compression=1)
    program = """
        import h5py, resource
        array = fastchunk.open(h5py.File("master.h5")["d"])
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            print(array[:, 0])
        except OSError as error:
            print(error.errno)
    """
    assert run_program(program, tmp_path) == str(errno.EMFILE)


@pytest.mark.parametrize("dtype", ["i2", "i4"])
@pytest.mark.parametrize("options", [{"mode": "r+"}, {"swmr": True}, {"locking": False}, {}])
def test_h5py_can_open_the_parts_after_us_and_before_us(tmp_path, dtype, options):
    expected = np.repeat(np.arange(1, 4, dtype="i4"), 50).reshape(3, 50)
    with h5py.File(write_virtual(tmp_path, 3, dtype, compression=1), **options) as file:
        dataset = file["d"]
        for key in (np.s_[[2, 0, 1]], np.s_[:]):
            assert_same(fastchunk.read(dataset, key, strict=dtype == "i4"), expected[key])
            assert_same(dataset[...], expected)


def test_a_link_followed_by_two_dots_resolves_as_in_hdf5(tmp_path, monkeypatch):
    (tmp_path / "real" / "inner").mkdir(parents=True)
    make_link(tmp_path / "link", tmp_path / "real" / "inner")
    write_virtual(tmp_path, 2, first=100, compression=1)
    write_virtual(tmp_path / "real", 2, compression=1)
    monkeypatch.chdir(tmp_path)
    with h5py.File("link/../master.h5") as file:
        assert fastchunk.read(file["d"], np.s_[:, 0], strict=True).tolist() == [1, 2]
        assert file["d"][:, 0].tolist() == [1, 2]


def test_all_files_are_read_in_one_call_and_opened_by_h5py_once(tmp_path):
    expected = np.repeat(np.arange(1, 41, dtype="i4"), 50).reshape(40, 50)
    with h5py.File(write_virtual(tmp_path, 40, compression=1)) as file:
        assert_same(fastchunk.read(file["d"], strict=True), expected)
        with (
            mock.patch.object(h5py.h5f, "open", side_effect=AssertionError),
            mock.patch.object(_core, "read_together", wraps=_core.read_together) as calls,
        ):
            assert_same(fastchunk.read(file["d"], strict=True), expected)
        assert [len(call.args[0]) for call in calls.call_args_list] == [40]


def test_a_known_part_that_is_replaced_written_to_damaged_or_removed(tmp_path):
    with h5py.File(write_virtual(tmp_path, 3, compression=1)) as file:
        array = fastchunk.open(file["d"], strict=True)
        assert array[:, 0].tolist() == [1, 2, 3]
        with h5py.File(tmp_path / "0.h5", "w") as part:
            part["padding"] = np.arange(99)
            part.create_dataset("d", data=np.full(50, 7, "i4"), compression=9)
        for _ in range(2):
            assert array[:, 0].tolist() == [7, 2, 3]
            time.sleep(0.05)
        with h5py.File(tmp_path / "1.h5", "r+") as part:
            time.sleep(0.05)
            (written := part["d"])[0] = 8  # This stays in HDF5's cache.
            assert array[:, 0].tolist() == [7, 8, 3]
            written.id.write_direct_chunk((0,), b"junk")
        time.sleep(0.05)
        with pytest.raises(fastchunk.DecodeError, match=r"chunk \(0,\) of .*d in .*1\.h5"):
            array[:, 0]
        (tmp_path / "1.h5").unlink()
        with pytest.raises(FileNotFoundError, match=r"has gone.*1\.h5"):
            array[:, 0]
        assert fastchunk.read(file["d"], np.s_[:, 0]).tolist() == [7, -1, 3]


def test_parts_that_were_found_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    path = write_virtual(tmp_path, 2, compression=1).rename(tmp_path / "elsewhere" / "master.h5")
    with h5py.File(path) as file:
        array = fastchunk.open(file["d"], strict=True)
        for folder in (tmp_path, tmp_path.parent):
            monkeypatch.chdir(folder)
            assert array[:, 0].tolist() == [1, 2]


def test_reads_within_one_mapping_stay_with_its_part_until_the_part_changes(tmp_path):
    values, layout = sample((2, 9, 30), "i4"), h5py.VirtualLayout((12, 40), "i4")
    for n in range(2):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file.create_dataset("d", data=values[n], chunks=(2, 30), compression=1)
        layout[6 * n : 6 * n + 5, 10:] = h5py.VirtualSource(f"{n}.h5", "d", (9, 30))[3:8]
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    time.sleep(0.05)
    expected = np.full((12, 40), -1, "i4")
    expected[:5, 10:], expected[6:11, 10:] = values[:, 3:8]
    with h5py.File(tmp_path / "master.h5") as file:
        array = fastchunk.open(file["d"], strict=True)
        with mock.patch.object(_core, "read_together", wraps=_core.read_together) as calls:
            for row in range(12):
                assert_same(array[row, 12::3], expected[row, 12::3])
        assert calls.call_count == 4  # the first row of each part, and the two rows of neither
        assert_same(array[10, 9:], expected[10, 9:])
        with h5py.File(tmp_path / "1.h5", "r+") as part:
            (written := part["d"])[7] = 5
            assert array[10, 10] == written[7, 0] == 5
        assert array[10, 10] == 5


def test_a_loop_decodes_each_chunk_of_a_part_once(tmp_path):
    with h5py.File(write_virtual(tmp_path, 3, compression=1)) as file:
        array = fastchunk.open(file["d"])
        for column in range(9):
            assert array[:, column].tolist() == [1, 2, 3]
        assert [cache.fills for cache in array._reader.source.parts._caches.values()] == [1, 1, 1]


@pytest.mark.parametrize("is_tiled", [False, True])
def test_frames_that_are_folded_into_a_scan_grid(tmp_path, is_tiled):
    frames, layout = sample((2, 12, 5, 7), "i4"), h5py.VirtualLayout((6, 8, 5, 7), "i4")
    for n, place in enumerate([np.s_[1:4, 1::2], np.s_[4:, 2:] if is_tiled else np.s_[:2, :6]]):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file.create_dataset("d", data=frames[n], chunks=(2, 5, 7), compression=1)
        layout[place] = h5py.VirtualSource(f"{n}.h5", "d", (12, 5, 7))
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    time.sleep(0.05)
    with h5py.File(tmp_path / "master.h5") as file:
        array, expected = fastchunk.open(file["d"], strict=True), file["d"][...]
        for key in ((), (1,), np.s_[:, 3], np.s_[::-1, 2:7, 1], np.s_[[5, 1, 1], [7, 3], ::2]):
            assert_same(array.read(key), orthogonal(expected, key))
        assert_same(array.points(np.indices(expected.shape)), expected)
        assert_same(array.boxes([[1, 1, 0, 0]], (4, 4, 2, 2))[0], expected[1:5, 1:5, :2, :2])
