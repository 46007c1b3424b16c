"""fastchunk's calls and h5py's own, mixed on one open file."""

import pickle

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from support.arrays import assert_same
from support.programs import on_linux, run_program, without_sanitizers

import fastchunk


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("length", [131_072, 100_000, 300_000])
@pytest.mark.parametrize("strict", [False, True])
def test_overwriting_chunks_whose_filter_was_skipped(path, libver, length, strict):
    noise = np.random.default_rng(0).integers(0, 256, length, "u1")
    options = {"chunks": (131_072,), **hdf5plugin.Blosc()}
    options["maxshape"] = (None,) if length < 131_072 else None
    with h5py.File(path, "w", libver=libver) as file:
        dataset = file.create_dataset("d", data=noise, **options)
        if length < 131_072:  # The padding of an edge chunk would let it shrink.
            dataset.id.write_direct_chunk((0,), np.resize(noise, 131_072), filter_mask=1)
    values = np.arange(length).astype("u1")
    with h5py.File(path, "r+") as file:
        dataset = file["d"]
        assert dataset.id.read_direct_chunk((0,))[0] == 1
        fastchunk.write(dataset, values[:131_072], np.s_[:131_072], strict=strict)
        values[131_072:] = noise[131_072:]
        assert_same(dataset[...], values)
        assert_same(fastchunk.read(dataset, strict=True), values)
        dataset[5] = values[5] = 77
    with h5py.File(path) as file:
        assert_same(file["d"][...], values)


@pytest.mark.parametrize("options", [{}, {"chunks": (50,)}, {"chunks": (1000,), "compression": 1}])
def test_a_page_buffer_holds_the_newest_values(path, options):
    with h5py.File(path, "w", libver="latest", fs_strategy="page", fs_page_size=2**16) as file:
        file.create_dataset("d", data=np.arange(1000), **options)
    with h5py.File(path, "r+", page_buf_size=2**20) as file:
        dataset = file["d"]
        for values in (np.arange(1000) % 7, np.arange(1000) ** 3):
            dataset[...] = values
            assert_same(fastchunk.read(dataset, strict=True), values)


def test_a_swmr_reader_sees_no_frame_before_the_writer_flushes(path, tmp_path):
    program = """
        import h5py
        with h5py.File(sys.argv[1], swmr=True) as file:
            print(file["d"][:, 0, 0].tolist())
    """
    with h5py.File(path, "w", libver="latest") as file:
        options = {"chunks": (1, 256, 256), "maxshape": (None, 256, 256), "compression": 1}
        dataset = file.create_dataset("d", data=np.ones((1, 256, 256), "i4"), **options)
        file.swmr_mode = True
        dataset.resize(2, 0)
        fastchunk.read(dataset, 0, strict=True)
        fastchunk.write(dataset, 2, 1, strict=True)
        assert run_program(program, tmp_path, path) == "[1]"
        dataset.flush()
        assert run_program(program, tmp_path, path) == "[1, 2]"


RECORD = np.dtype([("x", "i4"), ("y", "i4"), ("inner", [("a", "i2"), ("b", "f8")])])


@pytest.mark.parametrize(
    "dtype",
    [
        [("y", "f4"), ("x", "f4")],
        [("y", "i4"), ("x", "i4"), ("inner", RECORD["inner"])],
        [("y", "i1")],
        [("inner", [("b", "f4"), ("a", "i8")]), ("x", ">i4")],
    ],
)
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_fields_of_records_match_by_name(path, dtype, compression):
    values = np.array([(1, 2, (3, 4.5)), (5, 600, (7, 8.5))], RECORD)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", data=values, compression=compression)
        expected = dataset.astype(dtype)[...]
        assert_same(fastchunk.read(dataset, dtype=dtype), expected)
        assert_same(fastchunk.read(dataset, [1, 0], out=np.ones(2, dtype)), expected[::-1])


@pytest.mark.parametrize("name", ["d", "hard", "soft", "virtual"])
def test_a_cache_sees_a_write_under_another_name(path, name):
    with h5py.File(path, "w") as file, h5py.File(path, "r+") as again:
        file["hard"] = file.create_dataset("d", data=np.arange(9), compression="gzip")
        file["soft"] = h5py.SoftLink("d")
        layout = h5py.VirtualLayout((9,), "i8")
        layout[:] = h5py.VirtualSource(file["d"])
        file.create_virtual_dataset("virtual", layout)
        array = fastchunk.open(file["d"], cache=2**20)
        assert array[3] == 3
        fastchunk.write(again[name], 7)
        assert array[3] == 7


@pytest.mark.parametrize("values", [(), (0, 2), (2048, 2), (0, 0, 0, 0, 2)])
def test_a_filter_whose_plugin_was_missing_is_left_to_h5py(tmp_path, values):
    program = f"""
        import h5py
        options = dict(compression=32008, compression_opts={values}, allow_unknown_filter=True)
        with h5py.File("a.h5", "w") as file:
            for name in ("ours", "theirs"):
                file.create_dataset(name, (99_000,), "i4", chunks=(50_000,), **options)
            fastchunk.write(file["ours"], np.arange(99_000))
            file["theirs"][...] = np.arange(99_000)
    """
    run_program(program, tmp_path)
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["ours"][...], file["theirs"][...])


@on_linux
@without_sanitizers
@pytest.mark.parametrize("chunks", [None, (1, 1024, 1024)])
@pytest.mark.parametrize("shape", [(1024, 1024), (128, 1, 1), ()])
def test_broadcast_values_are_not_expanded(tmp_path, chunks, shape):
    program = f"""
        import h5py
        values = np.random.default_rng(0).integers(0, 255, {shape}, "u1")
        with h5py.File("a.h5", "w") as file:
            dataset = file.create_dataset("d", (128, 1024, 1024), "u1", chunks={chunks})
            before = status("VmHWM")
            fastchunk.write(dataset, values)
            growth = status("VmHWM") - before
            print(growth < 40 * 1024, (dataset[...] == values).all())
    """
    assert run_program(program, tmp_path) == "True True"


@pytest.mark.parametrize(
    "options", [{"locking": False}, {"locking": True}, {"rdcc_nbytes": 12345}, {"swmr": True}]
)
def test_a_pickle_opens_the_file_as_before(path, options):
    if "locking" in options and h5py.version.hdf5_version_tuple < (1, 14, 4):
        pytest.skip("this HDF5 does not say how an open file is locked")
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("d", data=np.arange(9), compression="gzip")
    with h5py.File(path, **options) as file:
        # HDF5 refuses to open a file twice with different locking.
        copy = pickle.loads(pickle.dumps(fastchunk.open(file["d"])))
        assert copy[:].tolist() == list(range(9))
        recipe, cache = (
            pickle.dumps(copy.__reduce__()[1][0]),
            file.id.get_access_plist().get_cache(),
        )
        copy.close()
    assert pickle.loads(recipe).file.id.get_access_plist().get_cache() == cache


def test_without_h5pys_private_lock(path, tmp_path):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=np.arange(9), compression="gzip")
    program = """
        import h5py
        del h5py._objects.phil
        dataset = h5py.File(sys.argv[1])["d"]
        print(fastchunk.read(dataset).sum(), "phil" in fastchunk.explain(dataset).reason)
    """
    assert run_program(program, tmp_path, path) == "36 True"


def test_an_error_says_how_to_read_a_file(path):
    with netCDF4.Dataset(path, "w") as file:
        variable = file.createVariable("v", "f4")
        with pytest.raises(TypeError, match="open the file with h5py"):
            fastchunk.read(variable)
    for function in (fastchunk.read, fastchunk.open):
        with pytest.raises(ValueError, match="engine='fastchunk'"):
            function(path)
