"""Assignment, padding and sizes of an opened array."""

from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.sources import KINDS, stored

import fastchunk
from fastchunk._plan.sizes import bytes_in

VALUES = sample((12, 20, 30), "i4")
CHUNKS = (5, 8, 8)
WRITABLE = ["files", "shards", "memory", "bz2", "writable"]


@pytest.mark.parametrize("kind", WRITABLE)
@pytest.mark.parametrize("cache", [None, "1 MB"])
def test_assignment(tmp_path, kind, cache):
    expected = VALUES.copy()
    keys = [
        np.s_[3],
        np.s_[..., ::-3],
        np.s_[:, [7, 1, 7], 2],
        np.s_[np.int8(2), 3, -1],
        VALUES[:, 0, 0] > 0,
        VALUES % 7 == 0,
        (np.array([1, 9, 1]), np.array([0, -1, 0]), np.array([5, 6, 5])),  # as napari paints
        (4, np.array([[1], [2]]), np.array([3, 20, 29])),
    ]
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source, cache=cache)
        for number, key in enumerate(keys):
            assert_same(np.asarray(array[key]), np.asarray(expected[key]))
            for values in (number, sample(np.shape(expected[key]), "i4") + number):
                array[key] = expected[key] = values
                assert_same(source[...], expected)
                assert_same(array[...], expected)


@pytest.mark.parametrize("key", [np.s_[[1, 2], [3, 4]], np.s_[0, :, [1, 2]], np.s_[None], 12])
def test_an_unclear_or_wrong_key_writes_nothing(key):
    array = fastchunk.open(zarr.create_array({}, data=VALUES))
    with pytest.raises(IndexError):
        array[key] = 0
    assert_same(array[...], VALUES)


@pytest.mark.parametrize("kind", ["files", "shards", "memory", "writable"])
def test_threads_that_paint_one_chunk(tmp_path, kind):
    with stored(kind, np.zeros((8, 8), "i4"), (8, 8), tmp_path) as source:
        array = fastchunk.open(source, strict=True)
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda at: array.__setitem__(tuple(at[:, None]), 1),
                    np.argwhere(array[...] == 0),
                )
            )
        assert source[...].all()


def test_what_is_read_only_refuses(tmp_path):
    zarr.create_array(tmp_path / "a", data=VALUES)
    with stored("deflate", VALUES, CHUNKS, tmp_path) as dataset:
        for source in (dataset, tmp_path / "a"):
            for key in (0, VALUES > 0):
                with pytest.raises(ValueError, match="read-only"):
                    fastchunk.open(source)[key] = 1


@pytest.mark.parametrize("kind", ["shards", "writable"])
def test_dask_stores_into_it(tmp_path, kind):
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source)
        dask.array.from_array(-VALUES, (7, 7, 7)).store(array, lock=False)
        assert_same(source[...], -VALUES)
        assert array.nbytes == VALUES.nbytes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(4, 9, 9), (15, 1, 40), (3, 0, 3)])
def test_padded_boxes(tmp_path, kind, shape):
    starts = np.random.default_rng(0).integers(-12, 32, (40, 3))
    starts[:3] = [0, 0, 0], [-50, 2, 2], [8, 11, 21]
    framed = np.pad(VALUES.astype("f8"), 60, constant_values=np.nan)
    expected = np.stack([framed[*map(slice, at, at + shape)] for at in starts + 60])
    with stored(kind, VALUES, CHUNKS, tmp_path) as source:
        array = fastchunk.open(source)
        assert_same(array.boxes(starts, shape, pad=np.nan, dtype="f8"), expected)
        out = np.ones_like(expected)
        assert array.boxes(starts, shape, pad=-1, out=out) is out
        assert_same(out, np.nan_to_num(expected, nan=-1))


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_so_many_points_and_boxes_that_threads_sort_them(threads):
    starts = np.random.default_rng(0).integers(0, np.subtract(VALUES.shape, 1), (150_001, 3))
    array = fastchunk.open(zarr.create_array({}, data=VALUES, chunks=CHUNKS), threads=threads)
    assert_same(array.points(starts.T), VALUES[*starts.T])
    windows = np.lib.stride_tricks.sliding_window_view(VALUES, (2, 1, 2))
    assert_same(array.boxes(starts, (2, 1, 2)), windows[*starts.T])


def test_a_pad_that_does_not_fit_and_boxes_far_away():
    array = fastchunk.open(zarr.create_array({}, data=np.arange(5, dtype="u1")))
    assert array.boxes([2**63 - 1, -(2**63), 4], [2], pad=9).tolist() == [[9, 9], [9, 9], [4, 9]]
    with pytest.raises(ValueError, match="NaN"):
        array.boxes([4], [2], pad=np.nan)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2GB", 2e9),
        (" 512 MiB ", 2**29),
        ("1.5 kb", 1500),
        ("2 g", 2e9),
        (7e3, 7000),
        ("7", 7),
        ("3 Bytes", 3),
    ],
)
def test_sizes_as_people_type_them(text, size):
    assert bytes_in("cache", text) == size


@pytest.mark.parametrize("text", ["", "lots", "-1GB", "1 2GB", "2 iB"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="cache must be a size"):
        fastchunk.open(zarr.create_array({}, data=VALUES), cache=text)
