"""Values convert as the source's own library converts them."""

import h5py
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample

import fastchunk

NUMBERS = [
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "f2",
    "f4",
    "f8",
    ">i2",
    ">u8",
    ">f4",
    ">f8",
]


def awkward(dtype):
    """Random bits, and the edges of every type."""
    powers = 2.0 ** np.array([-25, -24, -15, 0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64, 128])
    edges = np.concatenate([powers - 1, powers - 0.5, powers, powers + 1, [65519, 65520, np.inf]])
    with np.errstate(all="ignore"):
        edges = np.concatenate([edges, -edges, [np.nan, 0, -0.0]]).astype(dtype)
    return np.concatenate([edges, sample((3000,), dtype)], dtype=dtype)


def assert_alike(found, expected, given):
    """C leaves a float that fits no integer undefined, and NumPy's own loops disagree on it."""
    assert found.dtype == expected.dtype
    with np.errstate(all="ignore"):
        if given.dtype.kind == "f" and found.dtype.kind in "iu":
            is_defined = np.abs(given.astype("f8")) < 2.0**31
            # On ARM, NumPy wraps a negative float32 into a uint8, but clips a negative float16.
            wraps = found.itemsize < 4 and given.itemsize > 2
            is_defined &= (given > -1) | (found.dtype.kind == "i") | wraps
            is_defined |= expected.astype("f8") == np.trunc(given.astype("f8"))
            found, expected = found[is_defined], expected[is_defined]
        are_nan = (found != found) & (expected != expected)
    assert_same(found[~are_nan], expected[~are_nan])


@pytest.mark.parametrize("stored", [*NUMBERS, "?"])
def test_as_numpy_for_zarr(isa, stored):
    values = awkward(stored)
    with np.errstate(all="ignore"):
        array = zarr.create_array({}, data=values, chunks=(1000,), zarr_format=2)
        for dtype in [*NUMBERS, "?", "c16"]:
            assert_alike(
                fastchunk.read(array, dtype=dtype, strict=True), values.astype(dtype), values
            )


@pytest.mark.parametrize("stored", NUMBERS)
def test_as_hdf5_for_h5py(tmp_path, isa, stored):
    values = awkward(stored)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("d", data=values, chunks=(1000,))
        for dtype in NUMBERS:
            dataset.read_direct(expected := np.empty(len(values), dtype))
            found = fastchunk.read(dataset, dtype=dtype, strict=True)
            assert_alike(found, expected, values)
            with np.errstate(all="ignore"):
                is_far = np.abs(values.astype("f8")) > 2.0**65
            assert_same(found[is_far], expected[is_far])


def test_fill_values_convert_too_and_other_dtypes_are_numpys():
    array = zarr.create_array({}, shape=(4,), chunks=(2,), dtype="i2", fill_value=-7)
    array[:2] = 100
    assert fastchunk.read(array, dtype="f2", strict=True).tolist() == [100, 100, -7, -7]
    for dtype in (str, object, "m8[s]"):
        assert fastchunk.read(array, dtype=dtype).tolist() == array[...].astype(dtype).tolist()
