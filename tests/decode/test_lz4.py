"""Our LZ4 decoder against liblz4, on blocks that are built sequence by sequence."""

import lz4.block
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.arrays import Canaried, tuned

from fastchunk import DecodeError, decode_into


def sequence(literals, offset=None, length=4):
    def extension(n):
        return b"" if n < 15 else b"\xff" * ((n - 15) // 255) + bytes([(n - 15) % 255])

    token = bytes([min(len(literals), 15) << 4 | min(length - 4, 15)])
    match = b"" if offset is None else offset.to_bytes(2, "little") + extension(length - 4)
    return token + extension(len(literals)) + literals + match


def assert_as_liblz4(block, size, pause=131072):
    expected = lz4.block.decompress(block, uncompressed_size=size)
    for step in (1, 2):  # in place, and through the window
        target = Canaried((size,), "u1", steps=[step])
        with tuned((16384, pause, 131072, 2**40)):
            decode_into([block], target.out, codec="lz4_block")
        assert target.out.tobytes() == expected
        target.assert_only_out_was_written()


def test_every_near_offset_at_every_short_length(isa):
    rng = np.random.default_rng(0)
    for offset in range(1, 140):
        lengths = [*range(4, 140), 273, 274, 529, 1000]
        block = b"".join(sequence(rng.bytes(offset), offset, n) for n in lengths)
        assert_as_liblz4(block + sequence(b"12345"), offset * len(lengths) + sum(lengths) + 5)


@pytest.mark.parametrize("start", [65_000, 65_533, 65_534, 65_535, 65_536])
def test_the_longest_offset_is_checked_until_it_cannot_be_wrong(isa, start):
    noise = np.random.default_rng(0).bytes
    block = sequence(noise(start - 4), 9) + sequence(b"", 65_535) + sequence(noise(500))
    if start >= 65_535:
        return assert_as_liblz4(block, start + 504)
    with pytest.raises(DecodeError, match="invalid offset 65535"):
        decode_into([block], np.empty(start + 504, "u1"), codec="lz4_block")


lengths = st.one_of(st.integers(0, 20), st.integers(0, 600), st.sampled_from([15, 270, 70_000]))
offsets = st.one_of(st.integers(1, 70), st.integers(1, 65535), st.just(65535))


@given(st.lists(st.tuples(lengths, offsets, lengths), max_size=60), st.sampled_from([99, 131072]))
def test_random_sequences_paused_anywhere(isa, sequences, pause):
    rng = np.random.default_rng(0)
    block, size = b"", 0
    for literals, offset, length in sequences:
        literals = max(literals, size == 0)
        block += sequence(rng.bytes(literals), min(offset, size + literals), length + 4)
        size += literals + length + 4
    assert_as_liblz4(block + sequence(rng.bytes(12)), size + 12, pause)


PADDING = sequence(bytes(500))
INVALID = {
    "offset 0": (sequence(b"abcd", 0) + PADDING, 508),
    "offset 0 in a long match": (sequence(b"abcd", 0, 100) + PADDING, 604),
    "offset before the start": (sequence(b"abcd", 5) + PADDING, 508),
    "four last literals": (sequence(b"abcd", 1, 20) + sequence(b"abcd"), 28),
    "a last match too late": (sequence(b"abcdefgh", 1) + sequence(b"abcde"), 17),
    "no last literals": (sequence(b"abcd", 1, 20), 24),
    "a byte after the end": (sequence(b"abcd") + b"\0", 4),
    "an endless length": (b"\xf0" + b"\xff" * 1000, 500),
}


@pytest.mark.parametrize(("block", "size"), INVALID.values(), ids=INVALID)
def test_invalid_blocks(isa, block, size):
    with pytest.raises(DecodeError, match="lz4_block"):
        decode_into([block], np.empty(size, "u1"), codec="lz4_block")


def test_damage_beyond_the_selection_is_found():
    block = lz4.block.compress(np.arange(10**6, dtype="u4"))
    with pytest.raises(DecodeError):
        decode_into([block[:-9]], np.empty((), "u4"), codec="lz4", shape=(10**6,), selection=0)
