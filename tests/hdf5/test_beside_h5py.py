"""fastchunk's calls and h5py's own, mixed on one open file."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from support.arrays import assert_same
from support.programs import run_program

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
