"""The files behind a virtual dataset: how they are found, opened and closed."""

import errno

import h5py
import numpy as np
import pytest
from support.arrays import assert_same
from support.programs import run_program

import fastchunk


def write_virtual(folder, count, dtype="i4", first=1, **options):
    """Row n lies in its own file and holds `first + n`. Returns the path of the master file."""
    layout = h5py.VirtualLayout((count, 50), "i4")
    for n in range(count):
        with h5py.File(folder / f"{n}.h5", "w", libver="latest") as file:
            file.create_dataset("d", data=np.full(50, first + n, dtype), **options)
        layout[n] = h5py.VirtualSource(f"{n}.h5", "d", (50,))
    with h5py.File(folder / "master.h5", "w", libver="latest") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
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
    (tmp_path / "link").symlink_to(tmp_path / "real" / "inner")
    write_virtual(tmp_path, 2, first=100, compression=1)
    write_virtual(tmp_path / "real", 2, compression=1)
    monkeypatch.chdir(tmp_path)
    with h5py.File("link/../master.h5") as file:
        assert fastchunk.read(file["d"], np.s_[:, 0], strict=True).tolist() == [1, 2]
        assert file["d"][:, 0].tolist() == [1, 2]
