"""read against h5py with hdf5plugin."""

import ctypes
import hashlib

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.arrays import assert_same, destinations, grids, orthogonal, sample, selections
from support.programs import renames_open_files, run_program
from support.watching import calls_of

import fastchunk
from fastchunk._storage.linked import library_behind

FILTERS = [
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=300),
    hdf5plugin.Bitshuffle(),
    hdf5plugin.Bitshuffle(16, "zstd"),
    hdf5plugin.Bitshuffle(cname="none"),
    hdf5plugin.Bitshuffle(24, "none"),
    hdf5plugin.Blosc(),
    hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE),
    hdf5plugin.Zstd(),
    {"compression": "lzf"},
    {"compression": "gzip"},
    {},
]
DTYPES = ["u1", "i2", ">u2", "f4", ">f8", "f2", "c8", "?", "S5", [("a", ">i2"), ("b", "<f4")]]
VALUES = np.arange(20 * 30, dtype="i4").reshape(20, 30)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@pytest.fixture(params=["walk", "look up"])
def either_way(request, monkeypatch):
    """In a file with a user block, HDF5 looks up every chunk."""
    usual = h5py.File.__init__

    def with_user_block(self, name, mode="r", **options):
        usual(self, name, mode, **options | ({"userblock_size": 512} if mode == "w" else {}))

    if request.param == "look up":
        monkeypatch.setattr(h5py.File, "__init__", with_user_block)


@given(
    st.data(),
    grids(least_rank=1, least_length=1),
    st.sampled_from(DTYPES),
    st.sampled_from(FILTERS),
)
def test_random_layouts(path, data, grid, dtype, compression):
    shape, chunks = grid
    flag = st.booleans()
    limits = [
        data.draw(st.sampled_from([max(n, c), n + c, None])) for n, c in zip(*grid, strict=True)
    ]
    options = {"shuffle": data.draw(flag), "fletcher32": data.draw(flag), **compression}
    if np.dtype(dtype).kind in "iuf" and data.draw(flag):
        options["fillvalue"] = 7
        if h5py.version.version_tuple >= (3, 12):
            options["fill_time"] = data.draw(st.sampled_from(["ifset", "alloc", "never"]))
    userblock = data.draw(st.sampled_from([None, None, 1024]))
    libver = data.draw(st.sampled_from(["earliest", "latest"]))
    selection = data.draw(selections(shape))
    values = sample(shape, dtype, data.draw(st.integers(0, 99)))

    with h5py.File(path, "w", libver=libver, userblock_size=userblock) as file:
        dataset = file.create_dataset("d", shape, dtype, chunks=chunks, maxshape=limits, **options)
        written = tuple(slice(data.draw(st.sampled_from([0, n // 2])), n) for n in shape)
        dataset[written] = values[written]
        if data.draw(flag):  # before anything is flushed
            found = fastchunk.read(dataset, selection, strict=True)
            assert_same(found, orthogonal(dataset[...], selection))

    with h5py.File(path) as file:
        expected = orthogonal(file["d"][...], selection)
        target = data.draw(destinations(expected.shape, expected.dtype.newbyteorder("=")))
        assert_same(fastchunk.read(file["d"], selection, out=target.out, strict=True), expected)
        target.assert_only_out_was_written()


@given(st.data(), grids())
def test_what_is_left_to_h5py_takes_the_same_selections(path, data, grid):
    values = sample(grid[0], "i2")
    selection = data.draw(selections(values.shape))
    with h5py.File(path, "w", driver="core", backing_store=False) as file:
        found = fastchunk.read(file.create_dataset("d", data=values), selection)
    assert_same(found, orthogonal(values, selection))


def test_a_variable_that_netcdf4_wrote(tmp_path):
    program = """
        import h5py, netCDF4
        with netCDF4.Dataset("data.nc", "w") as file:
            file.createDimension("time", None), file.createDimension("x", 50)
            variable = file.createVariable("t", "f8", ("time", "x"), chunksizes=(3, 20),
                                           compression="zlib", shuffle=True, fletcher32=True)
            variable[:2], variable[7:11] = np.arange(50), np.arange(200).reshape(4, 50)
            expected = variable[:].filled()
        with h5py.File("data.nc") as file:
            found = fastchunk.read(file["t"], strict=True)
            print((found == expected).all(), fastchunk.explain(file["t"]).reason.split(", ")[-1])
    """
    assert run_program(program, tmp_path) == "True fletcher32 + shuffle + zlib"


@pytest.mark.parametrize("compression", FILTERS[:-2])
def test_noise_needs_no_plugin_and_leaves_the_file_as_it_was(tmp_path, path, compression):
    noise = np.random.default_rng(0).integers(0, 256, 4096, np.uint8)
    with h5py.File(path, "w") as file:
        file.create_dataset("d", (3 * 4096,), "u1", chunks=(4096,), **compression)[:4096] = noise
    before = path.read_bytes()
    program = """
        import h5py, hashlib
        found = fastchunk.read(h5py.File("data.h5")["d"], strict=True)
        print(hashlib.sha256(found).hexdigest(), "hdf5plugin" in sys.modules)
    """
    digest = hashlib.sha256(noise.tobytes() + bytes(2 * 4096)).hexdigest()
    assert run_program(program, tmp_path) == f"{digest} False"
    assert path.read_bytes() == before


def test_each_chunks_own_filter_mask(path, either_way):
    with h5py.File(path, "w") as file:
        options = {"chunks": (5, 30), "shuffle": True, "compression": "gzip"}
        dataset = file.create_dataset("d", data=VALUES, **options)
        shuffled = VALUES[5:10].view("u1").reshape(-1, 4).T.tobytes()
        dataset.id.write_direct_chunk((0, 0), VALUES[:5].tobytes(), filter_mask=0b11)
        dataset.id.write_direct_chunk((5, 0), shuffled, filter_mask=0b10)
    with h5py.File(path) as file:
        assert_same(fastchunk.read(file["d"], strict=True), VALUES)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("mode", "either_way"),
    [("r", "walk"), ("r", "look up"), ("r+", "look up")],
    indirect=["either_way"],
)
@pytest.mark.parametrize("written", [0, 1])
def test_unwritten_chunks_read_again_and_again(path, either_way, compression, mode, written):
    with h5py.File(path, "w") as file:
        options = {"chunks": (10,), "compression": compression, "fillvalue": 3}
        file.create_dataset("d", (100,), "i2", **options)[:written] = 1
    with h5py.File(path, mode) as file:
        dataset = file["d"]
        for _ in range(2):  # h5py leaves them in HDF5's cache
            assert_same(fastchunk.read(dataset, strict=True), dataset[...])


def test_a_file_that_is_open_twice(path):
    with h5py.File(path, "w") as writer, h5py.File(path) as reader:
        dataset = writer.create_dataset("d", data=VALUES, chunks=(5, 7), compression="gzip")
        dataset[3] = -1
        assert_same(fastchunk.read(reader["d"], 3, strict=True), np.full(30, -1, "i4"))


@pytest.mark.parametrize("compression", ["gzip", "lzf", hdf5plugin.Blosc()])
def test_compressed_hdf5_is_native(path, compression):
    """It would fall back in silence on a system where HDF5's own functions are not found."""
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=VALUES, chunks=(5, 7), compression=compression)
    with h5py.File(path) as file, calls_of(h5py.Dataset.__getitem__) as calls:
        assert fastchunk.explain(file["d"]).native
        assert_same(fastchunk.read(file["d"]), VALUES)
    assert not calls


@renames_open_files
def test_a_file_that_was_renamed(path, either_way):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=VALUES, chunks=(5, 7), compression="gzip")
    with h5py.File(path) as file:
        path.rename(path.with_name("moved"))
        path.write_bytes(bytes(100_000))
        assert_same(fastchunk.read(file["d"], strict=True), VALUES)


def test_damage_names_the_data_set_and_the_chunk(path, either_way):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("group/d", data=VALUES, chunks=(5, 10), **hdf5plugin.LZ4())
        dataset.id.write_direct_chunk((10, 20), b"junk")
    with h5py.File(path) as file, pytest.raises(fastchunk.DecodeError) as raised:
        fastchunk.read(file["group/d"], np.s_[7:, 15:], strict=True)
    assert raised.match(r"chunk \(2, 2\) of /group/d in .*data.h5: hdf5_lz4")
    assert raised.value.chunk == (2, 2)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_small_selection_of_billions_of_chunks_does_not_walk_the_index(path, libver):
    with h5py.File(path, "w", libver=libver) as file:
        options = {"chunks": (2, 2), "compression": "gzip", "maxshape": (None, 2**16)}
        file.create_dataset("d", (2**17, 2**16), "i4", **options)[-20:, -30:] = VALUES
    program = """
        import h5py, resource
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))  # a walk takes minutes
        dataset = h5py.File(sys.argv[1])["d"]
        print(fastchunk.read(dataset, np.s_[-20:, -30:], strict=True).tolist())
    """
    assert run_program(program, path.parent, path) == str(VALUES.tolist())


def unfiltered_edges(file):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((8, 8))
    hdf5 = library_behind(h5py.h5p.__file__, "H5open", ctypes.PyDLL)
    assert hdf5.H5Pset_chunk_opts(ctypes.c_int64(properties.id), 2) == 0
    properties.set_shuffle()
    h5py.h5d.create(file.id, b"d", h5py.h5t.STD_I32LE, h5py.h5s.create_simple((20, 30)), properties)
    file["d"][...] = VALUES
    return file["d"]


def twelve_bits(file):
    stored = h5py.h5t.STD_I16LE.copy()
    stored.set_precision(12)
    return file.create_dataset("d", data=-VALUES, dtype=h5py.Datatype(stored), chunks=(8, 8))


def with_options(**options):
    return lambda file: file.create_dataset("d", **{"data": VALUES, "chunks": (8, 8), **options})


LEFT_TO_H5PY = {
    "external": lambda file: file.create_dataset("d", data=VALUES, external=file.filename + ".raw"),
    "Blosc2's delta": with_options(
        data=VALUES // 99, chunks=(20, 30), **hdf5plugin.Blosc2(filters=hdf5plugin.Blosc2.DELTA)
    ),
    "filter 6": with_options(scaleoffset=0),
    "Snappy": with_options(**hdf5plugin.Blosc("snappy")),
    "variable length": with_options(
        data=VALUES.astype(str).astype(object), dtype=h5py.string_dtype()
    ),
    "convert the stored type to int16": twelve_bits,
    "convert the stored type to \\(": lambda f: f.create_dataset(
        "d", (20, 30), "(3,)i2", chunks=(8, 8)
    ),
    "unfiltered": unfiltered_edges,
}


@pytest.mark.parametrize(("reason", "create"), LEFT_TO_H5PY.items(), ids=LEFT_TO_H5PY)
def test_what_is_left_to_h5py(path, reason, create):
    with h5py.File(path, "w", libver="latest") as file:
        create(file)
    with h5py.File(path) as file:
        dataset = file["d"]
        assert not fastchunk.explain(dataset).native
        assert_same(fastchunk.read(dataset, np.s_[[9, 2], 1:]), dataset[...][[9, 2], 1:])
        with pytest.raises(NotImplementedError, match=reason):
            fastchunk.read(dataset, strict=True)


def test_other_drivers_are_left_to_h5py(path):
    with h5py.File(path, "w", driver="core", backing_store=False) as file:
        dataset = with_options()(file)
        assert "'core'" in fastchunk.explain(dataset).reason
        assert_same(fastchunk.read(dataset), VALUES)
