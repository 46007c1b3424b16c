"""Storage other than plain chunks in a file by name, against h5py."""

import gzip
import io
import pickle

import fsspec
import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import assert_same, orthogonal, sample, selections

import fastchunk

VALUES = np.arange(20 * 30, dtype="i4").reshape(20, 30)


class Counting(io.BytesIO):
    reads = 0

    def readinto(self, buffer):
        self.reads += 1
        return super().readinto(buffer)


def write(path, values=VALUES, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, **options)
    return path


@pytest.mark.parametrize("userblock", [None, 1024])
@pytest.mark.parametrize("opener", [str, lambda path: io.BytesIO(path.read_bytes())])
def test_contiguous_storage(tmp_path, userblock, opener):
    long = sample((3, 100_003), ">i4")
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=userblock) as file:
        file["scalar"], file["long"] = 2.5, long
        file.create_dataset("unwritten", (4, 5), "i2", fillvalue=9)
        assert_same(fastchunk.read(file["long"], strict=True), long)
        file["long"][1, 5] = long[1, 5] = -1  # it stays in HDF5's buffer
        assert_same(fastchunk.read(file["long"], 1, strict=True), long[1])
    with h5py.File(opener(tmp_path / "a.h5")) as file:
        for dataset in file.values():
            assert_same(fastchunk.read(dataset, strict=True), dataset[...])


def test_neighbours_in_a_file_object_share_a_request(tmp_path):
    stream = Counting(write(tmp_path / "a.h5", chunks=(2, 3), compression="gzip").read_bytes())
    with h5py.File(stream) as file:
        assert_same(fastchunk.read(dataset := file["d"], strict=True), VALUES)
        stream.reads = 0  # HDF5 has read the index by now.
        assert_same(fastchunk.open(dataset, cache=0, strict=True)[...], VALUES)
    assert stream.reads == 1


def test_other_file_objects(tmp_path, server):
    path = write(tmp_path / "a.h5", chunks=(7, 9), compression="gzip")
    (tmp_path / "a.gz").write_bytes(gzip.compress(path.read_bytes()))
    for opener in (
        path.open("rb"),
        gzip.GzipFile(tmp_path / "a.gz"),
        fsspec.open(f"{server.url}/a.h5"),
    ):
        with opener as stream, h5py.File(stream) as file:
            assert_same(fastchunk.read(file["d"], strict=True), VALUES)


@pytest.mark.parametrize("cname", ["blosclz", "lz4", "lz4hc", "zlib", "zstd"])
@pytest.mark.parametrize("filters", [0, 1, 2])
@pytest.mark.parametrize(
    ("shape", "chunks"), [((300_001,), (140_001,)), ((9, 310, 403), (5, 301, 222))]
)
def test_blosc2(tmp_path, cname, filters, shape, chunks):
    values = sample(shape, "u2", filters)
    values[len(values) // 2 :] = 0
    path = write(tmp_path / "a.h5", values, chunks=chunks, **hdf5plugin.Blosc2(cname, 1, filters))
    with h5py.File(path) as file:
        assert_same(fastchunk.read(file["d"], strict=True), values)
        assert_same(fastchunk.read(file["d"], np.s_[..., 3::7], strict=True), values[..., 3::7])


@pytest.mark.parametrize("then", ["set_fletcher32", "set_deflate"])
@pytest.mark.parametrize(
    "first",
    [
        hdf5plugin.LZ4(nbytes=1),
        hdf5plugin.Bitshuffle(8, "lz4"),
        hdf5plugin.Bitshuffle(8, "zstd"),
        hdf5plugin.Blosc2(clevel=0),
    ],
    ids=["lz4", "bitshuffle_lz4", "bitshuffle_zstd", "blosc2"],
)
def test_a_filter_that_expands_the_chunk_before_another_filter(tmp_path, first, then):
    values = np.random.default_rng(0).integers(256, size=(65, 65, 129), dtype="u1")
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk(values.shape)
    properties.set_filter(first.filter_id, h5py.h5z.FLAG_MANDATORY, first.filter_options)
    getattr(properties, then)()
    with h5py.File(write(tmp_path / "a.h5", values, dcpl=properties)) as file:
        assert_same(fastchunk.read(file["d"], strict=True), file["d"][...])


@pytest.mark.parametrize("options", [{"compression": "lzf"}, hdf5plugin.Blosc2()])
def test_damage_in_the_newer_filters(tmp_path, options):
    with h5py.File(
        write(tmp_path / "a.h5", VALUES // 50, chunks=(10, 30), **options), "r+"
    ) as file:
        _, stored = file["d"].id.read_direct_chunk((10, 0))
        file["d"].id.write_direct_chunk((10, 0), stored[: len(stored) // 2])
        with pytest.raises(fastchunk.DecodeError, match=r"chunk \(1, 0\) of /d"):
            fastchunk.read(file["d"], strict=True)


@st.composite
def stretches(draw, length, count):
    step = draw(st.integers(1, max((length - 1) // max(count - 1, 1), 1)))
    start = draw(st.integers(0, length - 1 - (count - 1) * step))
    return slice(start, start + (count - 1) * step + 1, step)


@settings(max_examples=100)
@given(st.data())
def test_random_virtual_data_sets(tmp_path, data):
    """With gaps, strides, a missing file, and sources that have an axis more or less."""
    layout = h5py.VirtualLayout((12, 14), "i4")
    for number in range(3):
        write(tmp_path / f"{number}.h5", VALUES + 1000 * number, chunks=(7, 9), compression="gzip")
    write(tmp_path / "cube.h5", VALUES.reshape(1, 20, 30))
    for first in range(0, 12, 4):
        name = data.draw(
            st.sampled_from(["0.h5", str(tmp_path / "1.h5"), "/moved/2.h5", "cube.h5", "gone.h5"])
        )
        counts = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 14))
        rows, columns = (data.draw(stretches(*pair)) for pair in zip((4, 14), counts, strict=True))
        taken = tuple(data.draw(stretches(*pair)) for pair in zip((20, 30), counts, strict=True))
        shape = (1, 20, 30) if name == "cube.h5" else (20, 30)
        rows = slice(first + rows.start, first + rows.stop, rows.step)
        layout[rows, columns] = h5py.VirtualSource(name, "d", shape)[(..., *taken)]
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    selection = data.draw(selections((12, 14)))
    with h5py.File(tmp_path / "master.h5") as file:
        found = fastchunk.read(file["d"], selection, strict=True)
        assert_same(found, orthogonal(file["d"][...], selection))


def master(folder, map_parts, shape=(20, 30), maxshape=None):
    write(folder / "part.h5", maxshape=(None, 30))
    layout = h5py.VirtualLayout(shape, "i4", maxshape)
    map_parts(layout, h5py.VirtualSource("part.h5", "d", (20, 30), maxshape=(None, 30)))
    with h5py.File(folder / "master.h5", "w", libver="latest") as file:
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    return h5py.File(folder / "master.h5")


def test_mappings_that_overlap_or_have_blocks(tmp_path):
    def overlapping(layout, part):
        layout[:12], layout[8:] = part[8:], part[:12]
        layout[h5py.MultiBlockSlice(1, 5, 3, 2)] = part[h5py.MultiBlockSlice(0, 7, 2, 3)]

    with master(tmp_path, overlapping) as file:
        found = fastchunk.read(file["d"], strict=True)
        assert_same(found, file["d"][...])


def test_the_parts_are_not_kept_open(tmp_path):
    with master(tmp_path, lambda layout, part: layout.__setitem__(..., part)) as file:
        dataset = file["d"]
        assert_same(fastchunk.read(dataset, strict=True), VALUES)
        write(tmp_path / "part.h5", -VALUES)
        assert_same(fastchunk.read(dataset, strict=True), -VALUES)


@pytest.mark.parametrize("reason", ["unlimited", "another shape"])
def test_mappings_that_are_left_to_h5py(tmp_path, reason):
    def map_parts(layout, part):
        if reason == "unlimited":
            layout[0 : h5py.h5s.UNLIMITED] = part[0 : h5py.h5s.UNLIMITED]
        else:
            layout[:2, :30] = part[:6, :10]

    with master(tmp_path, map_parts, maxshape=(None, 30)) as file:
        assert reason in fastchunk.explain(file["d"]).reason
        assert_same(fastchunk.read(file["d"], np.s_[::-1]), file["d"][...][::-1])


def test_a_relative_name_after_a_change_of_folder(tmp_path, monkeypatch):
    for name, values in (("b", -VALUES), ("a", VALUES)):
        (tmp_path / name).mkdir()
        master(tmp_path / name, lambda layout, part: layout.__setitem__(..., part)).close()
        write(tmp_path / name / "part.h5", values)
    monkeypatch.chdir(tmp_path / "a")
    with h5py.File("master.h5") as file, open("part.h5", "rb") as stream, h5py.File(stream) as part:
        monkeypatch.chdir(tmp_path / "b")
        assert_same(fastchunk.open(file["d"])[...], VALUES)
        with pytest.raises(TypeError, match="no longer at that path"):
            pickle.dumps(fastchunk.open(part["d"]))


def test_pickling_a_data_set_that_was_reached_through_links(tmp_path):
    with h5py.File(write(tmp_path / "other.h5"), "r+") as other:
        other["data"] = -VALUES
    with h5py.File(tmp_path / "main.h5", "w") as file:
        file["link"], file["data"] = h5py.ExternalLink("other.h5", "/d"), h5py.SoftLink("/link")
    with h5py.File(tmp_path / "main.h5") as file:
        assert_same(pickle.loads(pickle.dumps(fastchunk.open(file["data"])))[...], VALUES)


@pytest.mark.skipif(h5py.version.version_tuple < (3, 12), reason="h5py lacks fill_time")
def test_gaps_in_what_h5py_reads_of_a_virtual_data_set(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        part = file.create_dataset("part", (4, 4), "f4", chunks=(2, 2), fill_time="never")
        layout = h5py.VirtualLayout((8, 4), "f8")
        layout[:4], layout[6:6] = h5py.VirtualSource(part), h5py.VirtualSource(part)[:0]
        file.create_virtual_dataset("d", layout, fillvalue=-1)
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(
            fastchunk.read(file["d"], out=np.full((8, 4), 9, "f4")), file["d"][...].astype("f4")
        )
        assert fastchunk.open(file["d"]).points(([0, 7], [2, 3])).tolist() == [0, -1]
