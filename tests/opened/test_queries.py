"""Every method of an opened array against NumPy, on every kind of source."""

import array as buffers
from functools import partial

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Blosc
from support.arrays import (
    assert_same,
    destinations,
    grids,
    orthogonal,
    sample,
    selections,
    tuned,
    tunings,
)
from support.pipeline import counting_calls, piped
from support.sources import KINDS, NOT_NATIVE, stored

import fastchunk

VALUES = np.arange(6 * 7 * 8, dtype="i4").reshape(6, 7, 8)
WIDER = {"u1": "f4", "i2": "i8", ">u2": "f8", "f4": ">f4", "i8": "i8", "c8": "c8", "S3": "S3"}


def queries(data, array, values):
    """Each method with its arguments bound, and NumPy's answer."""
    rng, shape = np.random.default_rng(data.draw(st.integers(0, 999))), values.shape
    count = data.draw(st.sampled_from([1, 5, 40, 0]))
    selection = data.draw(selections(shape))
    yield partial(array.read, selection), orthogonal(values, selection)

    box = rng.integers(1, np.add(shape, 1))
    starts = rng.integers(0, shape - box + 1, (count, len(shape)))
    boxes = [values[tuple(map(slice, start, start + box))] for start in starts]
    yield partial(array.boxes, starts, box), np.array(boxes, values.dtype).reshape(count, *box)

    firsts, ends = np.sort(rng.integers(0, shape[0] + 1, (2, count)), axis=0)
    rows = [values[first:end] for first, end in zip(firsts, ends, strict=True)]
    yield partial(array.ranges, firsts, ends), np.concatenate([values[:0], *rows])

    forms = [(count * 9, 1), (1, 3), (), (count * 9, 3)]
    indices = [rng.integers(-n, n, forms[axis]) for axis, n in enumerate(shape)]
    yield partial(array.points, indices), values[tuple(indices)]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(data=st.data(), grid=grids(1, 1), dtype=st.sampled_from(list(WIDER)), tuning=tunings)
def test_against_numpy(tmp_path, isa, kind, data, grid, dtype, tuning):
    values = sample(grid[0], dtype, data.draw(st.integers(0, 99)))
    with stored(kind, values, grid[1], tmp_path) as source, tuned(tuning):
        for cache in (0, data.draw(st.sampled_from([2**30, 3000]))):
            array = fastchunk.open(source, cache=cache, strict=kind not in NOT_NATIVE)
            for read, expected in queries(data, array, values):
                assert_same(read(), expected)
                assert_same(read(dtype=WIDER[dtype]), expected.astype(WIDER[dtype]))
                target = data.draw(destinations(expected.shape, WIDER[dtype]))
                assert read(out=target.out) is target.out
                assert_same(target.out, expected.astype(WIDER[dtype]))
                target.assert_only_out_was_written()


@pytest.mark.parametrize("kind", ["files", "fortran", "shards", "fetched"])
@settings(max_examples=30)
@given(grid=grids(1, 1), seed=st.integers(0, 99))
def test_points_and_masks_through_the_pipeline(tmp_path, kind, grid, seed):
    values, rng = sample(grid[0], "i2", seed), np.random.default_rng(seed)
    mask = rng.random(values.shape) < 0.3
    mask.flat[0] = True
    points = tuple(rng.integers(0, n, (20, 3)) for n in values.shape)
    with stored(kind, values, grid[1], tmp_path) as source, counting_calls() as counts:
        assert_same(piped(source).vindex[points], values[points])
        assert_same(piped(source).vindex[mask], values[mask])
    assert counts == {"native": 2}


@pytest.fixture
def array():
    return fastchunk.open(zarr.create_array({}, data=VALUES, chunks=(4, 3, 5)), strict=True)


@pytest.mark.parametrize(
    "key",
    [
        (1, 2, 3),
        (1, 2, 3, ...),
        (np.int8(1), np.array(2), -1),
        (),
        None,
        np.s_[None, 2, ..., None, ::-2],
        np.s_[1, [4, 0]],
        np.s_[:, [], 1:],
        np.s_[..., [[0, 1], [7, 7], [2, 3]]],
        np.s_[None, :, [[0, 1]], 2, None],
        np.s_[:, VALUES[0, :, 0] > 9],
        VALUES % 5 == 0,
        VALUES[..., 0] % 5 == 0,
        np.s_[None, ::-2, VALUES[0] > 40, None],
        np.s_[..., 2, VALUES[0] > 40],
    ],
    ids=range(15),
)
def test_indexing_gives_what_numpy_gives(array, key):
    assert type(array[key]) is type(VALUES[key])
    assert_same(array[key], VALUES[key])


@pytest.mark.parametrize("key", [([0, 1], [1, 2]), np.s_[0, :, [1, 2]], np.s_[[1], ..., 0]])
def test_keys_that_numpy_takes_for_points_are_refused(array, key):
    with pytest.raises(IndexError, match=r"`points`.*`read`"):
        array[key]


def test_attributes(array):
    assert (array.shape, array.dtype, array.chunks) == ((6, 7, 8), "i4", (4, 3, 5))
    assert (array.ndim, array.size, len(array)) == (3, 336, 6)
    assert_same(np.asarray(array, "f4"), VALUES.astype("f4"))
    assert_same(np.array(list(array)), VALUES)
    with array as same:
        assert same is array
    with pytest.raises(ValueError, match="closed"):
        array[0]


@pytest.mark.parametrize(
    ("error", "method", "arguments"),
    [
        (IndexError, "boxes", ([[0, 0, 0], [5, 0, 0]], (2, 2, 2))),
        (IndexError, "boxes", ([[0, 0, 0], [-1, 0, 0]], (2, 2, 2))),
        (IndexError, "boxes", ([[2**63 - 1, 0, 0]], (2, 2, 2))),
        (ValueError, "boxes", ([[0, 0]], (2, 2))),
        (TypeError, "boxes", ([[0.5, 0, 0]], (2, 2, 2))),
        (IndexError, "ranges", ([0, 4], [1, 7])),
        (IndexError, "ranges", ([3], [2])),
        (ValueError, "ranges", ([0, 1], [2])),
        (IndexError, "points", ([[0, 6], 0, 0],)),
        (IndexError, "points", ([np.array([2**64 - 1], "u8"), 0, 0],)),
        (IndexError, "points", ([[0, 1], [0, 1, 2], 0],)),
        (IndexError, "points", ([0, 0],)),
    ],
)
def test_wrong_arguments(array, error, method, arguments):
    with pytest.raises(error):
        getattr(array, method)(*arguments)


@pytest.mark.parametrize("knows_copy", [False, True])
def test_an_out_that_exports_a_copy_is_refused(array, knows_copy):
    class Tensor:
        values = np.zeros(8, "f4")
        __dlpack_device__ = values.__dlpack_device__

        def __dlpack__(self, *, copy=None, **options):
            if copy is False:
                raise BufferError("only a copy") if knows_copy else TypeError("copy")
            return self.values.copy().__dlpack__(**options)

    with pytest.raises(ValueError, match="does not lend its memory"):
        array.read((1, 2), out=Tensor())


def test_out_may_be_any_lender_of_memory(array):
    class Tensor:
        values = np.zeros(8, "f4")
        __dlpack__, __dlpack_device__ = values.__dlpack__, values.__dlpack_device__

        def __array__(self, dtype=None, copy=None):
            return self.values

    assert array.read((1, 2), out=(tensor := Tensor())) is tensor
    assert tensor.values.tolist() == VALUES[1, 2].tolist()
    assert array.read((1, 2), out=buffers.array("d", [0] * 8)).tolist() == VALUES[1, 2].tolist()
    with pytest.raises(ValueError, match="read-only"):
        array.read((1, 2), out=bytes(8))
    with pytest.raises(TypeError, match="list"):
        array.read((1, 2), out=[0] * 8)
    with pytest.raises(ValueError, match="dtype"):
        array.read((1, 2), out=np.empty(8, "f4"), dtype="f8")


@pytest.mark.parametrize("kind", ["fortran", "bz2"])
def test_a_later_resize_is_seen(tmp_path, kind):
    with stored(kind, np.arange(1, 7), (2,), tmp_path) as source:
        opened = fastchunk.open(source)
        source.resize((4,))
        assert opened[...].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("cname", ["lz4", "zstd"])  # split into planes, and not
@pytest.mark.parametrize(("dtype", "typesize"), [("f4", 4), ("u2", 8), ("c16", 4), ("i8", 7)])
def test_sparse_elements_are_picked_from_shuffled_planes(cname, dtype, typesize):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 999, (301, 1003)).astype(dtype)  # some planes are constant
    source = zarr.create_array(
        stored_chunks := {}, data=values, chunks=values.shape, zarr_format=2, compressors=Blosc()
    )
    chunk = Blosc(cname, blocksize=2**14, typesize=typesize).encode(values.tobytes())
    assert chunk[3] == typesize
    stored_chunks["0.0"] = type(stored_chunks["0.0"]).from_bytes(chunk)
    array = fastchunk.open(source, strict=True)
    points = [np.r_[0, rng.integers(0, n, 500), n - 1] for n in values.shape]
    assert_same(array.points(points), values[*points])
    for key in (np.s_[:, -3:], np.s_[::-1, [1002, 0, 500]]):
        assert_same(array[key], values[key])
