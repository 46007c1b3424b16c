"""The corners of each format, and what damage to it must cause."""

import contextlib
import gzip
import itertools
import struct
import zlib

import lz4.block
import lz4.frame
import numcodecs
import numpy as np
import pytest
from support.arrays import Canaried, assert_same, sample
from support.encoders import ENCODERS

from fastchunk import DecodeError, decode_into

DATA = sample((3000,), "i4", 5)
SKIPPABLE = struct.pack("<II", 0x184D2A53, 3) + b"abc"


def decoded(chunk, size, **options):
    return decode_into([chunk], np.empty(size, "u1"), **options).tobytes()


def patched(chunk, offset, layout, value):
    chunk = bytearray(chunk)
    struct.pack_into(layout, chunk, offset, value)
    return chunk


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("grid", [True, False])
@pytest.mark.parametrize("length", [2999, 3001])
def test_a_chunk_of_the_wrong_size_is_named_with_sizes(name, grid, length):
    codec, encode = ENCODERS[name]
    chunks = [encode(DATA), encode(np.resize(DATA, length))]
    target = Canaried((6000,), "i4")
    with pytest.raises(DecodeError, match=r"chunk \(?1.*\b(1200[04]|24000|12008)\b") as raised:
        decode_into(chunks, target.out, chunk_shape=(3000,) if grid else None, codec=codec)
    assert raised.value.chunk == ((1,) if grid else 1)
    target.assert_only_out_was_written()


@pytest.mark.parametrize("name", ENCODERS)
def test_every_truncation_is_damage(name):
    codec, encode = ENCODERS[name]
    chunk = encode(DATA[:303])
    for length in range(len(chunk)):
        with pytest.raises(DecodeError):
            decode_into([chunk[:length]], np.empty(303, "i4"), codec=codec)


@pytest.mark.parametrize("name", ENCODERS)
def test_random_damage_never_writes_outside(isa, name):
    codec, encode = ENCODERS[name]
    chunk = np.frombuffer(encode(DATA), "u1")
    rng = np.random.default_rng(0)
    for attempt in range(100):
        damaged = chunk.copy()
        damaged[rng.integers(0, 40 if attempt % 2 else len(chunk), 2)] = rng.integers(0, 256, 2)
        target = Canaried((3000,), "i4")
        with contextlib.suppress(DecodeError, NotImplementedError):
            decode_into([damaged], target.out, codec=codec)
        target.assert_only_out_was_written()


@pytest.mark.parametrize(
    "name", ["blosc_crc32c", "crc32c_first", "fletcher32", "zstd", "gzip", "lz4_frame_checked"]
)
def test_checksums_are_verified_when_one_element_is_read(name):
    codec, encode = ENCODERS[name]
    noise = np.random.default_rng(0).integers(0, 256, 300_000, np.uint8)
    chunk = bytearray(encode(noise))
    chunk[-100] ^= 4
    with pytest.raises(DecodeError, match="checksum"):
        decode_into([chunk], np.empty((), "u1"), codec=codec, shape=noise.shape, selection=0)


@pytest.mark.parametrize("data", [b"123456789", bytes(5), b"\xff" * 2, b"\xff" * 3_000_001])
@pytest.mark.parametrize("codec", [numcodecs.CRC32C(), numcodecs.Fletcher32()], ids=str)
def test_checksum_corners(isa, codec, data):
    assert decoded(codec.encode(data), len(data), codec=codec) == data


@pytest.mark.parametrize(
    ("codec", "chunk"),
    [
        ("raw", b""),
        ("lz4", numcodecs.LZ4().encode(b"")),
        ("lz4_block", b"\0"),
        ("lz4_frame", lz4.frame.compress(b"")),
        ("blosc", numcodecs.Blosc().encode(b"")),
        ("zstd", numcodecs.Zstd().encode(b"")),
        ("gzip", gzip.compress(b"", mtime=0)),
        ("zlib", zlib.compress(b"")),
    ],
)
def test_empty_chunks(codec, chunk):
    assert decoded(chunk, 0, codec=codec) == b""
    full = ENCODERS.get(codec, ENCODERS["blosc_lz4"])[1](DATA)
    assert_same(decode_into([chunk, full, chunk], np.empty_like(DATA), codec=codec), DATA)
    with pytest.raises(DecodeError):
        decoded(full, 0, codec=codec)


SELF_DESCRIBING = {
    "lz4": "lz4",
    "lz4_frame": "lz4_frame",
    "blosc": "blosc_lz4",
    "zstd": "zstd",
    "gzip": "gzip",
}


@pytest.mark.parametrize(("actual", "claimed"), list(itertools.permutations(SELF_DESCRIBING, 2)))
def test_a_mix_up_names_the_likely_format(actual, claimed):
    with pytest.raises(DecodeError, match=f"{claimed}: .*looks like {actual}$"):
        decoded(ENCODERS[SELF_DESCRIBING[actual]][1](DATA), DATA.nbytes, codec=claimed)


def test_auto_takes_each_chunk_as_it_comes():
    chunks = [ENCODERS[name][1](DATA) for name in SELF_DESCRIBING.values()]
    assert_same(decode_into(chunks, np.empty((5, 3000), "i4")), np.tile(DATA, (5, 1)))


def test_auto_asks_for_the_codec_when_none_or_several_fit():
    with pytest.raises(DecodeError, match="fits no format; pass codec="):
        decoded(zlib.compress(DATA), DATA.nbytes)
    data = sample((0x088B1F,), "u1").tobytes()  # a size that reads as gzip's magic number
    with pytest.raises(DecodeError, match="both lz4 and gzip; pass codec="):
        decoded(lz4.block.compress(data), len(data))
    assert decoded(lz4.block.compress(data), len(data), codec="lz4") == data


def test_gzip_members_and_padding():
    assert (
        decoded(gzip.compress(b"abc") + bytes(3) + gzip.compress(b"de") + bytes(2), 5) == b"abcde"
    )
    with pytest.raises(DecodeError):
        decoded(gzip.compress(b"abc") + b"junk", 3)


def test_zstd_frames_with_and_without_sizes():
    raw_block = struct.pack("<I", 3 << 3 | 1)[:3] + b"abc"
    sizeless = struct.pack("<IBB", 0xFD2FB528, 0, 0) + raw_block
    chunk = SKIPPABLE + sizeless + numcodecs.Zstd().encode(b"de")
    assert bytes(numcodecs.Zstd().decode(sizeless)) == b"abc"
    assert decoded(chunk, 5) == b"abcde"
    assert decode_into([chunk, chunk], np.empty(20, "u1")[::2]).tobytes() == b"abcdeabcde"


@pytest.mark.parametrize("name", ["lz4_frame", "gzip", "zstd"])
def test_a_stream_of_single_bytes_under_a_checksum(name):
    data = bytes(range(256)) * 100
    stream = b"".join(ENCODERS[name][1](byte) for byte in np.frombuffer(data, "u1")[:, None])
    chunk = numcodecs.CRC32C().encode(stream)
    assert decoded(chunk, len(data), codec=[name, "crc32c"]) == data


def test_an_lz4_frame_of_tiny_blocks_under_another_compressor():
    data = bytes(range(256)) * 100
    writer = lz4.frame.LZ4FrameCompressor(block_checksum=True, auto_flush=True)
    parts = [writer.begin(), *(writer.compress(bytes([byte])) for byte in data), writer.flush()]
    assert decoded(zlib.compress(b"".join(parts)), len(data), codec=["lz4_frame", "zlib"]) == data


def test_lz4_frames_follow_each_other():
    chunk = SKIPPABLE + lz4.frame.compress(b"abc") + SKIPPABLE + lz4.frame.compress(b"de")
    assert decoded(chunk, 5) == b"abcde"


def test_linked_lz4_blocks_reach_back_across_short_and_raw_ones():
    noise = np.random.default_rng(0).bytes(40_000)
    parts = [noise, noise[:100], noise, b"x", noise[::-1], noise[5:]] * 3
    compressor = lz4.frame.LZ4FrameCompressor(auto_flush=True)
    chunk = compressor.begin() + b"".join(map(compressor.compress, parts))
    chunk += struct.pack("<I", 0x80000000) + compressor.flush()  # an empty block is not the end
    expected = b"".join(parts)
    assert decoded(chunk, len(expected)) == expected
    assert decode_into([chunk], np.empty(2 * len(expected), "u1")[::2]).tobytes() == expected


@pytest.mark.parametrize("shuffle", [1, 2])
@pytest.mark.parametrize(
    ("size", "typesize"), [(27266, 8), (2006, 2), (300_001, 3), (70_000, 200), (5, 8)]
)
def test_blosc_tails(isa, shuffle, size, typesize):
    data = (sample((size,), "u1") % 3).tobytes()
    chunk = numcodecs.Blosc("lz4", 5, shuffle, typesize=typesize).encode(data)
    assert chunk[3] == typesize
    assert decoded(chunk, size) == data


@pytest.mark.parametrize("value", [0, 255, 0x0101, 0x55AA])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u8"])
@pytest.mark.parametrize("shuffle", [0, 1, 2])
def test_blosc_constant_planes(value, dtype, shuffle):
    values = np.full(300_000, value).astype(dtype)
    values[1::2] *= value != 0x0101  # rows of bits that are constant, in planes that are not
    chunk = numcodecs.Blosc("lz4", 5, shuffle).encode(values)
    assert_same(decode_into([chunk], np.empty_like(values)), values)
    assert_same(decode_into([chunk], np.empty(600_000, dtype)[::2]), values)


def test_blosc_blocks_out_of_order_and_bytes_after_the_end(tmp_path):
    blocks = [bytes([n]) * 100 for n in range(3)]
    body = b"".join(struct.pack("<i", 100) + block for block in reversed(blocks))
    chunk = struct.pack("<4B6i", 2, 1, 0x20, 1, 300, 100, 28 + len(body), 236, 132, 28) + body
    assert numcodecs.Blosc().decode(chunk) == b"".join(blocks)
    (tmp_path / "chunk").write_bytes(chunk + b"junk")
    assert decoded(tmp_path / "chunk", 300, codec="blosc") == b"".join(blocks)


def test_only_the_blosc_blocks_that_are_touched_are_decoded():
    values = np.arange(500_000, dtype="u2")
    chunk = patched(numcodecs.Blosc().encode(values), 20, "<i", -1)
    out = np.empty(2, "u2")
    assert_same(decode_into([chunk], out, shape=values.shape, selection=[0, -1]), values[[0, -1]])
    with pytest.raises(DecodeError):
        decode_into([chunk], np.empty_like(values))


BLOSC = ENCODERS["blosc_lz4"][1](DATA)


@pytest.mark.parametrize(
    ("offset", "layout", "value"),
    [(8, "<I", 0), (3, "B", 0), (4, "<I", 2**31), (12, "<I", 2**31), (2, "B", 0x29), (16, "<I", 0)],
    ids=["block size", "type size", "size", "stored size", "flags", "offset"],
)
def test_invalid_blosc_headers(offset, layout, value):
    with pytest.raises(DecodeError, match="chunk 0: blosc"):
        decoded(patched(BLOSC, offset, layout, value), DATA.nbytes, codec="blosc")


def test_blosc_cut_short():
    values = np.random.default_rng(0).integers(0, 2**31, 1000, np.int32)
    chunk = numcodecs.Blosc().encode(values)
    with pytest.raises(DecodeError, match=f"{len(chunk) - 40} stored bytes, expected {len(chunk)}"):
        decoded(chunk[:-40], 4000, codec="blosc")


def test_a_blosclz_length_that_overflows_upstream():
    stream = b"\0a\xe0" + b"\xff" * 9_000_000 + b"\0\0\0a"
    header = struct.pack("<4B5i", 2, 1, 0x10, 1, 1000, 1000, 24 + len(stream), 20, len(stream))
    with pytest.raises(DecodeError, match="BloscLZ"):
        decoded(header + stream, 1000)


@pytest.mark.parametrize(
    ("chunk", "name"),
    [
        (patched(BLOSC, 0, "B", 5), "Blosc2"),
        (patched(BLOSC, 2, "B", 0x41), "Snappy"),
        (struct.pack("<I", 0x184C2102) + bytes(8), "legacy LZ4"),
    ],
)
def test_valid_formats_that_are_not_decoded(chunk, name):
    with pytest.raises(NotImplementedError, match=f"chunk 0: .*{name}"):
        decoded(chunk, DATA.nbytes)


@pytest.mark.parametrize("elementsize", [-1, 0, 1, 3, 4, 1500, 12000])
def test_shuffle_of_any_element_size(elementsize):
    codec = numcodecs.Shuffle(elementsize)
    assert decoded(codec.encode(DATA), DATA.nbytes, codec=codec) == DATA.tobytes()


def test_bitshuffle_takes_its_element_size_from_the_configuration():
    chunk = ENCODERS["bitshuffle_lz4"][1](DATA[:-5])
    codec = {"id": "bitshuffle_lz4", "elem_size": 4}
    assert decoded(chunk, DATA.nbytes - 20, codec=codec) == DATA[:-5].tobytes()


def test_auto_reads_blosc_that_is_followed_by_spare_bytes():
    values = np.arange(999)
    stored = numcodecs.Blosc().encode(values) + bytes(16)
    assert_same(decode_into([stored], np.empty_like(values)), values)


@pytest.mark.parametrize(
    ("actual", "given"), [("hdf5_lz4", "lz4_block"), ("lz4_block", "hdf5_lz4")]
)
def test_an_error_names_the_likely_format(actual, given):
    values = np.arange(999)
    with pytest.raises(DecodeError, match=f"{given}.*{actual}"):
        decode_into([ENCODERS[actual][1](values)], np.empty_like(values), codec=given)


@pytest.mark.parametrize("checksum", [False, True])
def test_zstd_stops_after_the_selection_unless_there_is_a_checksum(isa, checksum):
    values = np.random.default_rng(0).integers(0, 50, 200_000, "i4")
    stored = bytearray(numcodecs.Zstd(checksum=checksum).encode(values))
    options = {"codec": "zstd", "chunk_shape": values.shape, "shape": values.shape}

    def read(part):
        return decode_into([stored], np.empty_like(values[part]), selection=part, **options)

    for part in (np.s_[:], np.s_[:9], np.s_[70_000:150_001:3], np.s_[-1:]):
        assert_same(read(part), values[part])
    stored[-3000:-5] = bytes(2995)
    with pytest.raises(DecodeError, match="zstd"):
        read(np.s_[:9] if checksum else np.s_[-1:])
    if not checksum:
        assert_same(read(np.s_[:9]), values[:9])
