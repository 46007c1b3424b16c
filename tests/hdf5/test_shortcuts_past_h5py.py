"""A shortcut past h5py gives what h5py would."""

import threading
from contextlib import suppress

import h5py
import hdf5plugin
import numpy as np
import pytest
from support.arrays import assert_same, sample
from support.watching import calls_of

import fastchunk
from fastchunk._sources.hdf5 import index

VALUES = np.arange(20 * 30, dtype="i4").reshape(20, 30)


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as opened:
        yield opened


def test_a_file_that_is_closed_during_a_read_is_not_taken_for_the_next(tmp_path):
    for number in (1, 2):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset(
                "d", data=np.full((64, 512, 512), number, "i4"), chunks=(1, 512, 512)
            )

    def read(dataset):
        with suppress(ValueError, RuntimeError, OSError):
            found.append(
                np.unique(fastchunk.read(dataset, strict=True, threads=1)[:, 0, 0]).tolist()
            )

    found = []
    # The last wait lets the read finish, however slow the machine is.
    for seconds in *(0.001 * 1.5**attempt for attempt in range(12)), None:
        first = h5py.File(tmp_path / "1.h5")
        (reader := threading.Thread(target=read, args=[first["d"]])).start()
        reader.join(seconds)
        first.close()
        with h5py.File(tmp_path / "2.h5"):
            reader.join()
    assert found
    assert found == [[1]] * len(found)


@pytest.mark.parametrize("strict", [False, True])
def test_narrowing_saturates(file, strict):
    dataset = file.create_dataset("d", data=[300, -300, 5], chunks=(2,))
    assert fastchunk.read(dataset, out=np.empty(3, "i1"), strict=strict).tolist() == [127, -128, 5]


def test_a_subclass_gives_its_own_result(file):
    class Doubling(h5py.Dataset):
        def __getitem__(self, selection):
            return 2 * super().__getitem__(selection)

    dataset = Doubling(file.create_dataset("d", data=VALUES, chunks=(5, 5)).id)
    assert_same(fastchunk.read(dataset), 2 * VALUES)
    assert_same(fastchunk.read(dataset, 3, out=np.empty(30, "f4")), 2 * VALUES[3].astype("f4"))


def test_a_data_set_without_a_dataspace(file):
    dataset = file.create_dataset("d", data=h5py.Empty("f4"))
    assert "no dataspace" in fastchunk.explain(dataset).reason
    assert "h5py.Empty" in fastchunk.read.__doc__
    with pytest.raises(ValueError, match="no dataspace"):
        fastchunk.read(dataset)


def test_a_build_of_hdf5_that_cannot_walk_an_index(tmp_path, monkeypatch):
    monkeypatch.setattr("fastchunk._sources.hdf5.h5py_internals.CAN_WALK", False)
    monkeypatch.delattr("fastchunk._sources.hdf5.stored.copy_index")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("written", data=VALUES, chunks=(5, 5), compression="gzip")
        file.create_dataset("unwritten", (4, 4), "i2", chunks=(2, 2), fillvalue=3)
    with h5py.File(tmp_path / "a.h5") as file:
        for dataset in file.values():
            assert_same(fastchunk.read(dataset, strict=True), dataset[...])


def test_each_read_sees_a_resize_and_a_closed_file(file):
    dataset = file.create_dataset("d", data=VALUES, chunks=(5, 5), maxshape=(None, 30))
    assert_same(fastchunk.read(dataset, strict=True), VALUES)
    dataset.resize(7, 0)
    assert_same(fastchunk.read(dataset, strict=True), VALUES[:7])
    opened = fastchunk.open(dataset)
    file.close()
    with pytest.raises(ValueError, match="closed"):
        opened[0]


@pytest.mark.skipif(h5py.version.version_tuple < (3, 12), reason="h5py lacks fill_time")
def test_a_read_that_is_left_to_h5py_shows_no_old_values(file):
    dataset = file.create_dataset("d", (8,), "i4", chunks=(2,), fill_time="never")
    dataset[:2] = 5
    assert fastchunk.read(dataset, out=np.ones(8, "i4")).tolist() == [5, 5, 0, 0, 0, 0, 0, 0]


def test_a_single_element_keeps_its_dtype(file):
    for name, values in {
        "words": np.array(["a", "bc"], h5py.string_dtype()),
        "padded": np.array([b"a"], "S5"),
        "swapped": np.ones(2, ">i2"),
    }.items():
        found = fastchunk.read(file.create_dataset(name, data=values), 0)
        assert (found.shape, found.dtype) == ((), values.dtype)


def test_even_a_first_small_read_logs_its_obstacle(file, caplog):
    dataset = file.create_dataset("d", data=VALUES, scaleoffset=0)
    with caplog.at_level("INFO", "fastchunk"):
        assert fastchunk.read(dataset, 0, dtype=str).tolist() == VALUES[0].astype(str).tolist()
    assert ["filter 6" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("mode", "options", "key", "is_native"),
    [
        ("r+", {}, np.s_[:], False),
        ("r+", {}, np.s_[[1, 2, 9]], True),
        ("r", {}, np.s_[3], True),
        ("r", {"shape": (50, 1000)}, np.s_[3], True),
        ("r+", {"compression": "gzip"}, np.s_[3], False),
        ("r+", {"compression": "gzip"}, np.s_[:20], True),
        ("r+", {"compression": "gzip"}, np.s_[:, 5], True),
        ("r", {"compression": "gzip"}, np.s_[3], True),
        ("r+", hdf5plugin.Bitshuffle(), np.s_[3], True),
    ],
)
@pytest.mark.parametrize("level", ["INFO", "WARNING"])
def test_the_route_depends_on_the_call_alone(
    tmp_path, caplog, level, mode, options, key, is_native
):
    options = {"shape": (500, 1000), "chunks": (10, 1000), **options}
    values = sample(options["shape"], "i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("d", data=values, **options)
    with h5py.File(tmp_path / "a.h5", mode, rdcc_nbytes=2**20) as file:
        dataset = file["d"]
        for handle in (dataset, dataset, file["d"], dataset):
            with caplog.at_level(level, "fastchunk"), calls_of(h5py.Dataset.__getitem__) as calls:
                assert_same(fastchunk.read(handle, key), values[key])
            assert bool(calls) != is_native
        assert is_native or "h5py reads" in fastchunk.explain(dataset).reason


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_what_h5py_does_faster_gives_the_same(file, compression):
    dataset = file.create_dataset(
        "d", data=VALUES, chunks=(5, 5), compression=compression, maxshape=(None, 30)
    )
    for selection in (
        np.s_[3],
        np.s_[:5, :5],
        np.s_[[1, 2, 9], 4],
        np.s_[2, [3, 3]],
        np.s_[::-2],
        VALUES[:, 0] > 99,
    ):
        for _ in range(3):
            assert_same(fastchunk.read(dataset, selection), expected := VALUES[selection])
            assert_same(fastchunk.read(dataset, selection, out=np.empty_like(expected)), expected)
            assert_same(fastchunk.read(dataset, selection, dtype="f4"), expected.astype("f4"))
    dataset.resize(25, 0)
    assert not fastchunk.read(dataset, 22).any()
    dataset.resize(5, 0)
    with pytest.raises(IndexError, match="out of range"):
        fastchunk.read(dataset, 22)


def test_damage_that_h5py_meets_first_is_still_named(file):
    dataset = file.create_dataset("d", data=VALUES, chunks=(5, 30), compression="gzip")
    dataset.id.write_direct_chunk((5, 0), b"junk")
    with pytest.raises(fastchunk.DecodeError, match=r"chunk \(1, 0\) of /d"):
        fastchunk.read(dataset, 7)


def test_new_handles_on_a_read_only_dataset_share_its_index(tmp_path):
    for values in (VALUES, -VALUES):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("d", data=values, chunks=(5, 5), compression="gzip")
        with h5py.File(tmp_path / "a.h5") as file:
            with calls_of(index.copy_index) as walks:
                for _ in range(3):
                    assert_same(fastchunk.read(file["d"]), values)
            assert len(walks) == 1


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u8"])
def test_narrow_indices_on_a_long_axis(file, dtype):
    dataset = file.create_dataset("d", data=np.arange(40_000))
    for indices in ([1, 2, 127], [-9, -2, -1])[: 1 + (dtype[0] == "i")]:
        for key in (np.array(indices, dtype), list(np.array(indices, dtype))):
            assert fastchunk.read(dataset, key).tolist() == [i % 40_000 for i in indices]
            assert fastchunk.read(dataset, key[-1]) == indices[-1] % 40_000
