"""Writes to Zarr against a NumPy model, read back by stock zarr and TensorStore."""

import json
import tempfile
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import assert_same, grids, sample, selections, tuned, tunings
from support.pipeline import counting_calls, piped
from support.writes import assign, values_for
from zarr import codecs as v3
from zarr.codecs import numcodecs as wrapped
from zarr.storage import LocalStore, WrapperStore

import fastchunk

BLOSCS = [
    (name, shuffle) for name in ("lz4", "lz4hc", "zstd", "zlib", "blosclz") for shuffle in (0, 1, 2)
]
V2 = [
    *(numcodecs.Blosc(name, 5, shuffle) for name, shuffle in BLOSCS),
    numcodecs.Blosc("lz4", 0),
    numcodecs.Blosc("zstd", 1, -1, 512),
    numcodecs.Zstd(3),
    numcodecs.GZip(6),
    numcodecs.Zlib(1),
    None,
]
V3 = [
    [v3.BloscCodec(cname="lz4", shuffle="bitshuffle"), v3.Crc32cCodec()],
    [v3.BloscCodec()],
    [v3.ZstdCodec(checksum=True)],
    [v3.GzipCodec(level=0)],
    [],
]
ONLY_ZARR_READS = [[wrapped.Shuffle(), wrapped.LZ4()], [wrapped.Zlib(), wrapped.Fletcher32()]]


def write_piped(array, values, selection=...):
    with counting_calls() as counts:
        piped(array).oindex[selection] = values
    assert counts == {"native write": 1}


def write_strictly(array, values, selection=...):
    fastchunk.write(array, values, selection, strict=True)


writers = pytest.mark.parametrize("write", [write_strictly, write_piped])


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@st.composite
def layouts(draw, chunks):
    if draw(st.booleans()):
        return {
            "zarr_format": 2,
            "compressors": draw(st.sampled_from(V2)),
            "order": draw(st.sampled_from("CF")),
        }
    order = draw(st.permutations(range(len(chunks))))
    layout = {
        "compressors": draw(st.sampled_from(V3 + ONLY_ZARR_READS)),
        "serializer": v3.BytesCodec(endian=draw(st.sampled_from(["little", "big"]))),
        "filters": [v3.TransposeCodec(order=order)][: draw(st.integers(0, len(chunks) > 1))],
    }
    if chunks and draw(st.booleans()):
        shape = tuple(n * draw(st.integers(1, 3)) for n in chunks)
        layout["shards"] = {
            "shape": shape,
            "index_location": draw(st.sampled_from(["end", "start"])),
        }
    return layout


@settings(max_examples=100)
@given(
    st.data(), grids(least_length=1), st.sampled_from(["u1", "i2", "f4", "i8", "c16", "?"]), tunings
)
def test_random_writes(tmp_path, isa, data, grid, dtype, tuning):
    (shape, chunks), folder = grid, tempfile.mkdtemp(dir=tmp_path)
    layout = data.draw(layouts(chunks))
    store = data.draw(st.sampled_from([LocalStore(folder), WrapperStore(LocalStore(folder))]))
    model = np.full(shape, data.draw(st.integers(0, 1)), dtype)
    fill = model.flat[0].item()
    array = zarr.create_array(
        store, shape=shape, chunks=chunks, dtype=dtype, fill_value=fill, **layout
    )
    for _ in range(3):
        through_pipeline = data.draw(st.booleans())
        selection = data.draw(selections(shape, backwards=not through_pipeline))
        values = data.draw(values_for(model, selection, may_broadcast=not through_pipeline))
        if assign(model, selection, values) and through_pipeline:
            listed = tuple(np.array(item) if isinstance(item, list) else item for item in selection)
            with tuned(tuning):
                write_piped(array, values, listed)
        elif not through_pipeline:
            with tuned(tuning):
                write_strictly(array, values, selection)
        assert_same(np.asarray(array[...], dtype), model)
    if layout["compressors"] not in ONLY_ZARR_READS:
        files = {"driver": "file", "path": f"{Path(folder).as_posix()}/"}
        spec = {"driver": "zarr" if "order" in layout else "zarr3", "kvstore": files}
        assert_same(tensorstore.open(spec).result().read().result(), model)


@pytest.mark.parametrize("compressor", [*V2, numcodecs.LZ4(), numcodecs.LZ4(9)], ids=str)
def test_the_output_is_hardly_larger_than_numcodecs(tmp_path, compressor):
    rng = np.random.default_rng(0)
    smooth = np.round(np.cumsum(rng.normal(size=300_000)) * 16).astype("f4")
    for name, values in {"smooth": smooth, "noise": rng.integers(0, 256, 70_001, "u1")}.items():
        options = {"shape": values.shape, "chunks": values.shape, "dtype": values.dtype}
        theirs, ours = (
            zarr.create_array(tmp_path / name / n, compressors=compressor, zarr_format=2, **options)
            for n in "01"
        )
        theirs[...] = values
        fastchunk.write(ours, values, strict=True)
        stored = [(tmp_path / name / n / "0").read_bytes() for n in "01"]
        assert_same(ours[...], values)
        assert len(stored[1]) <= 1.03 * len(stored[0])
        assert not isinstance(compressor, numcodecs.Blosc) or len(stored[1]) <= values.nbytes + 16


@pytest.mark.parametrize(
    "layout",
    [
        *({"compressors": compressor, "zarr_format": 2} for compressor in [*V2, numcodecs.LZ4()]),
        *({"compressors": compressors, "shards": (16, 20_000)} for compressors in V3),
    ],
)
def test_the_output_is_the_same_for_any_number_of_threads(tmp_path, layout):
    """Each thread meets the chunks in another order, with other leftovers in its scratch memory."""
    values = sample((48, 19_999), "f4")
    for threads in (1, 3):
        options = {"shape": values.shape, "chunks": (1, 20_000), "dtype": "f4", **layout}
        array = zarr.create_array(tmp_path / str(threads), **options)
        fastchunk.write(array, values, threads=threads, strict=True)
    assert len(files_in(tmp_path / "1")) > 3
    assert files_in(tmp_path / "1") == files_in(tmp_path / "3")


@pytest.mark.parametrize("write", [fastchunk.write, lambda a, v: piped(a).__setitem__(..., v)])
@pytest.mark.parametrize("length", [332, 333])
@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2, "filters": [numcodecs.Shuffle()]},
        {"zarr_format": 2, "filters": [numcodecs.LZ4()], "compressors": numcodecs.Shuffle(64)},
        {"compressors": [wrapped.Shuffle(elementsize=8)]},
    ],
    ids=["v2", "after a compressor", "v3"],
)
def test_a_shuffle_that_does_not_divide_the_chunk(write, length, layout):
    def outcome(write):
        array = zarr.create_array(stored := {}, shape=(length,), dtype="i2", **layout)
        try:
            write(array, np.arange(length, dtype="i2"))
        except ValueError as error:
            return str(error), stored.keys()
        return array[...].tolist()

    assert outcome(write) == outcome(lambda array, values: array.__setitem__(..., values))


@writers
@pytest.mark.parametrize("shards", [None, (4,)])
@pytest.mark.parametrize("write_empty_chunks", [False, True])
@pytest.mark.parametrize("fill", [0.0, np.nan, 7.0])
def test_empty_chunks_and_edges_are_as_zarr_stores_them(
    tmp_path, write, fill, write_empty_chunks, shards
):
    other_nan = np.array([0x7FC00123], "u4").view("f4")[0]
    values = np.array([-0.0, -0.0, 0, 0, other_nan, np.nan, 7, 7, 7, 7, 7, 7, 1], "f4")
    options = {"chunks": (2,), "shards": shards, "fill_value": fill, "compressors": None}
    with zarr.config.set({"array.write_empty_chunks": write_empty_chunks}):
        theirs, ours = (zarr.create_array(tmp_path / n, data=values + 1, **options) for n in "ab")
        theirs[...] = values
        write(ours, values)
    assert_same(ours[...], theirs[...])
    expected, found = files_in(tmp_path / "a"), files_in(tmp_path / "b")
    assert found.keys() == expected.keys()
    assert shards or found == expected


@writers
def test_untouched_inner_chunks_are_copied_without_decoding(tmp_path, write):
    shards = {"shape": (8,), "index_location": "start"}
    array = zarr.create_array(tmp_path, data=np.arange(1, 9), chunks=(2,), shards=shards)
    stored = bytearray((tmp_path / "c/0").read_bytes())
    offset, size = np.frombuffer(stored, "<u8", 2).tolist()
    stored[offset : offset + size] = junk = b"j" * size
    (tmp_path / "c/0").write_bytes(stored)
    write(array, np.array([9, 0, 0]), np.s_[3:6])
    stored = (tmp_path / "c/0").read_bytes()
    index = np.frombuffer(stored, "<u8", 8).reshape(4, 2).tolist()
    assert stored[index[0][0] :][:size] == junk
    assert index[2] == [2**64 - 1] * 2
    assert array[2:].tolist() == [3, 9, 0, 0, 7, 8]
    with pytest.raises(fastchunk.DecodeError, match="c/0"):
        write(array, np.array([1]), np.s_[:1])
    assert (tmp_path / "c/0").read_bytes() == stored


@writers
@pytest.mark.parametrize("dtype", ["S300", "U3", "M8[s]", [("a", "<i2"), ("b", "<f8")]])
def test_other_dtypes(write, dtype):
    values = sample((500,), dtype)
    options = {"chunks": (130,), "compressors": numcodecs.Blosc(), "zarr_format": 2}
    array = zarr.create_array({}, shape=(500,), dtype=dtype, **options)
    write(array, values)
    assert_same(array[...], values)


def test_values_convert_as_in_zarr():
    theirs, ours = (zarr.create_array({}, shape=(3,), dtype="i1") for _ in "ab")
    for values in (
        np.array([300, -300, 5]),
        np.array([1.9, -1.9, 0]),
        [1, 2, 3],
        2.5,
        np.array(["1", "2", "3"]),
    ):
        theirs[...] = values
        write_strictly(ours, values)
        assert_same(ours[...], theirs[...])


def test_points_through_the_pipeline():
    array, model = (
        piped(zarr.create_array({}, shape=(9, 9), chunks=(4, 4), dtype="i4")),
        np.zeros((9, 9), "i4"),
    )
    with counting_calls() as counts:
        for key, values in (
            (([8, 0, 3], [8, 5, 1]), np.array([1, 2, 3])),
            (np.eye(9, dtype=bool), 7),
        ):
            array.vindex[key] = model[key] = values
    assert counts == {"native write": 2}
    assert_same(zarr.open_array(array.store)[...], model)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"compressors": numcodecs.BZ2()}, "'bz2'"),
        ({"filters": [numcodecs.Delta("i4")]}, "'delta'"),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_what_is_left_to_zarr(options, reason, data):
    model = np.zeros((9, 8), "i4")
    array = zarr.create_array({}, data=model, chunks=(4, 5), zarr_format=2, **options)
    with pytest.raises(NotImplementedError, match=reason):
        write_strictly(array, 1)
    selection = data.draw(selections(model.shape))
    assign(model, selection, values := data.draw(values_for(model, selection)))
    fastchunk.write(array, values, selection)
    piped(array)[0] = model[0] = 5
    assert_same(array[...], model)


def test_a_wrong_argument_is_refused_before_anything_is_written(tmp_path):
    array = zarr.create_array(tmp_path, shape=(4, 4), chunks=(2, 2), dtype="i1")
    for error, arguments, options in [
        (ValueError, (array, np.ones(3)), {}),
        (IndexError, (array, 1, [0, 4]), {}),
        (OverflowError, (array, [1, 1, 1, 300]), {}),
        (ValueError, (array, np.array(["1", "1", "1", "x"])), {}),
        (ValueError, (array, 1), {"threads": 0}),
        (ValueError, (zarr.open_array(tmp_path, mode="r"), 1), {}),
        (TypeError, (tmp_path, 1), {}),
    ]:
        with pytest.raises(error):
            fastchunk.write(*arguments, **options)
    with pytest.raises(ValueError, match="read-only"):
        piped(zarr.open_array(tmp_path, mode="r"))[...] = 1
    assert list(files_in(tmp_path)) == ["zarr.json"]
    assert json.loads(files_in(tmp_path)["zarr.json"])["shape"] == [4, 4]


@writers
def test_a_shard_keeps_what_lies_beyond_a_shrunken_array(write):
    array = zarr.create_array({}, data=np.arange(1, 5), chunks=(1,), shards=(4,))
    array.resize((2,))
    write(array, np.array([9, 9]))
    array.resize((4,))
    assert array[...].tolist() == [9, 9, 3, 4]


def test_fortran_order_and_objects_that_are_left_to_zarr():
    values = np.arange(12, dtype="i4").reshape(4, 3).T
    array = zarr.create_array({}, shape=(3, 4), dtype="i4", filters=[wrapped.Delta(dtype="i4")])
    fastchunk.write(array, values)
    assert_same(array[...], values)
    array = zarr.create_array({}, shape=(2,), dtype=zarr.dtype.VariableLengthBytes())
    fastchunk.write(array, [b"a", b"bc"])
    assert array[...].tolist() == [b"a", b"bc"]
