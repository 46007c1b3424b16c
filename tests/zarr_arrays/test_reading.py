"""Particular layouts, fallbacks and damage, through both read and the pipeline."""

import asyncio
import os
import struct

import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.pipeline import counting_calls, piped, read_piped, readers
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec
from zarr.storage import LocalStore, WrapperStore

import fastchunk
import fastchunk.zarr

VALUES = np.arange(8 * 12, dtype="i4").reshape(8, 12)
ONES = (1,) * 33
newer_zarr = pytest.mark.skipif(zarr.__version__.startswith("3.1."), reason="needs zarr 3.4")


@pytest.fixture(params=["files", "fetched"])
def store(request, tmp_path):
    return LocalStore(tmp_path) if request.param == "files" else WrapperStore(LocalStore(tmp_path))


def create(store, **options):
    return zarr.create_array(store, **{"data": VALUES, "chunks": (4, 6), **options})


def sharded(store, **options):
    return create(store, serializer=ShardingCodec(chunk_shape=(2, 3), **options), compressors=None)


@readers
@pytest.mark.parametrize("junk", [b"junk", b""])
@pytest.mark.parametrize("make", [create, sharded])
def test_damage_names_the_key(tmp_path, store, read, junk, make):
    array = make(store)
    (tmp_path / "c/1/0").write_bytes(junk)
    with pytest.raises(fastchunk.DecodeError, match="c/1/0") as raised:
        read(array)
    assert raised.value.chunk == "c/1/0"
    assert_same(read(array, np.s_[:4]), VALUES[:4])


@readers
@pytest.mark.parametrize("make", [lambda s: create(s, compressors=Crc32cCodec()), sharded])
def test_a_flipped_bit_outside_the_selection(tmp_path, store, read, make):
    array = make(store)
    stored = bytearray((tmp_path / "c/0/0").read_bytes())
    stored[-6] ^= 1
    (tmp_path / "c/0/0").write_bytes(stored)
    with pytest.raises(fastchunk.DecodeError, match=r"c/0/0.*checksum"):
        read(array, (0, 0))


@readers
@pytest.mark.parametrize(
    "entry",
    [
        (2**64 - 24, 24),
        (0, 2**64 - 1),
        (2**64 - 1, 24),
        (10**6, 24),
        (0, 2**63 - 1),
        (0, 2**50),
        (0, 0),
    ],
)
def test_an_index_entry_that_points_nowhere(tmp_path, store, read, entry):
    array = sharded(store, index_codecs=[BytesCodec()])
    stored = (tmp_path / "c/0/1").read_bytes()
    (tmp_path / "c/0/1").write_bytes(stored[:-16] + struct.pack("<QQ", *entry))
    with pytest.raises(fastchunk.DecodeError, match="c/0/1"):
        read(array)


@readers
@pytest.mark.parametrize("location", ["start", "end"])
def test_absent_inner_chunks_and_shards(store, read, location):
    serializer = ShardingCodec(chunk_shape=(2, 3), index_location=location)
    array = zarr.create_array(
        store, shape=(8, 12), chunks=(4, 6), dtype="f4", fill_value=np.nan,
        serializer=serializer, compressors=None,
    )  # fmt: skip
    array[:2, 3:9] = 5
    assert_same(read(array), array[...])


@readers
def test_a_null_fill_value_and_a_folder_in_place_of_a_chunk(tmp_path, store, read):
    array = zarr.create_array(
        store, shape=(4,), chunks=(2,), dtype="i4", zarr_format=2, fill_value=None
    )
    if os.name != "nt":  # There, zarr's own store raises an error for such a folder.
        (tmp_path / "1").mkdir()
    assert_same(read(array), np.zeros(4, "i4"))


@pytest.mark.parametrize("fill_value", [0, 256])
@pytest.mark.parametrize("chunks", [(1000, 100), (1000, 1000)])
def test_a_large_sparse_array(store, fill_value, chunks):
    """Large enough that zeros are not written, with planes and chunks that are nearly zero."""
    options = {"dtype": "u2", "compressors": numcodecs.Blosc(), "zarr_format": 2}
    array = zarr.create_array(
        store, shape=(6000, 3000), chunks=chunks, fill_value=fill_value, **options
    )
    array[:3000] = 0
    array[1000:2000, :1100] = 512
    array[2500, 2950] = 1
    assert_same(fastchunk.read(array, np.s_[1:, 1:], strict=True), array[1:, 1:])


def test_paths_and_urls(tmp_path):
    create(tmp_path)
    for source in (tmp_path, str(tmp_path), f"file://{tmp_path}", tmp_path.as_uri()):
        assert_same(fastchunk.read(source, strict=True), VALUES)
    with pytest.raises(TypeError, match="ndarray"):
        fastchunk.read(VALUES)


def test_another_dtype_is_cast():
    array = create({})
    expected = VALUES.astype("f4")
    assert_same(fastchunk.read(array, out=np.empty((8, 12), "f4"), strict=True), expected)
    out = zarr.core.buffer.cpu.NDBuffer.from_numpy_array(np.empty((8, 12), "f4"))
    assert_same(piped(array).get_basic_selection(..., out=out), expected)


def test_a_wrong_destination_is_refused():
    array = create({})
    with pytest.raises(ValueError, match="shape"):
        fastchunk.read(array, out=np.empty((12, 8), "i4"))
    with pytest.raises(ValueError, match="read-only"):
        fastchunk.read(array, out=np.broadcast_to(VALUES, (8, 12)))
    with pytest.raises(IndexError, match="out of range"):
        fastchunk.read(array, 8)


def nested(levels):
    codecs = [nested(levels - 1)] if levels > 1 else [BytesCodec()]
    return ShardingCodec(chunk_shape=(2, 3), codecs=codecs)


@readers
def test_the_most_axes_and_the_deepest_shards(store, read):
    assert_same(read(create(store, serializer=nested(8), compressors=None, name="a")), VALUES)
    values = VALUES.reshape(VALUES.shape + (1,) * 30)
    assert_same(read(create(store, data=values, chunks=(4, 6) + (1,) * 30, name="b")), values)


class ReversedBlosc(BloscCodec):
    async def _decode_single(self, chunk_bytes, chunk_spec):
        decoded = await super()._decode_single(chunk_bytes, chunk_spec)
        return chunk_spec.prototype.buffer.from_bytes(decoded.to_bytes()[::-1])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"data": VALUES.astype(np.dtypes.StringDType())}, "no fixed size"),
        ({"zarr_format": 2, "filters": [numcodecs.Base64()]}, "'base64'"),
        ({"serializer": ShardingCodec(chunk_shape=(2, 3)), "compressors": GzipCodec()}, "wrap"),
        ({"compressors": ReversedBlosc()}, "ReversedBlosc"),
        ({"serializer": nested(9), "compressors": None}, "more than 8 deep"),
        ({"data": np.ones(ONES), "chunks": ONES, "config": {"write_empty_chunks": True}}, "axes"),
    ],
)
def test_what_is_left_to_zarr(options, reason):
    expected = create({}, **options)[...]
    with fastchunk.zarr.enable():
        array = create({}, **options)
    with counting_calls() as counts:
        assert_same(array[...], expected)
    assert [reason in found for found in counts] == [True]
    assert_same(fastchunk.read(array), expected)
    explanation = fastchunk.explain(array)
    assert not explanation.native
    assert reason in explanation.reason in str(explanation)
    with pytest.raises(NotImplementedError, match=reason):
        fastchunk.read(array, strict=True)


@pytest.mark.parametrize("make", [create, sharded])
def test_points_blocks_and_writes(make):
    array = piped(make({}))
    with counting_calls() as counts:
        assert_same(array.vindex[[1, 7], [0, 11]], VALUES[[1, 7], [0, 11]])
        assert_same(array.vindex[VALUES % 5 == 0], VALUES[VALUES % 5 == 0])
        assert_same(array.blocks[1, 1], VALUES[4:, 6:])
        array[1:3, 2:9] = -1
    assert counts == {"native": 3, "native write": 1}
    assert (zarr.open_array(array.store)[1:3, 2:9] == -1).all()


def test_enable_is_undone_after_its_block():
    with fastchunk.zarr.enable():
        assert type(create({}).async_array.codec_pipeline) is fastchunk.zarr.Pipeline
    assert type(create({}).async_array.codec_pipeline) is not fastchunk.zarr.Pipeline


def test_async_reads_on_the_users_own_loop(store):
    array = piped(sharded(store)).async_array

    async def rows():
        return await asyncio.gather(*(array.getitem(row % 8) for row in range(80)))

    assert_same(np.array(asyncio.run(rows())), np.tile(VALUES, (10, 1)))


@newer_zarr
@readers
def test_missing_chunks_can_be_made_errors(tmp_path, store, read):
    create(store)
    (tmp_path / "c/1/0").unlink()
    with zarr.config.set({"array.read_missing_chunks": False}):
        array = zarr.open_array(store)
        assert_same(read(array, np.s_[:4]), VALUES[:4])
        with pytest.raises(zarr.errors.ChunkNotFoundError, match="c/1/0"):
            read(array)


@newer_zarr
def test_chunks_that_vary_in_shape():
    with zarr.config.set({"array.rectilinear_chunks": True}):
        array = create({}, chunks=[[2, 3, 3], [4, 4, 4]])
        assert not fastchunk.explain(array).native
        assert_same(fastchunk.read(array), VALUES)
        assert_same(piped(array)[...], VALUES)
        assert_same(read_piped(array, np.s_[3:, 1:]), VALUES[3:, 1:])


def test_the_limit_on_the_length_of_an_axis():
    longest, too_long = (
        zarr.create_array({}, shape=(length,), chunks=(4,), dtype="u1", fill_value=7)
        for length in (2**63 - 1, 2**63)
    )
    assert fastchunk.read(longest, np.s_[:3]).tolist() == [7, 7, 7]
    with pytest.raises(ValueError, match="has an axis of"):
        fastchunk.read(too_long, np.s_[:3])
