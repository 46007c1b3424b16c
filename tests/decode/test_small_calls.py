"""Small chunks take a shorter way to the decoders, with the same values and the same errors."""

import numcodecs
import numpy as np
import pytest
from support.arrays import assert_same, sample
from support.encoders import ENCODERS

import fastchunk
from fastchunk import DecodeError, decode_into


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("length", [1, 1000, 30_000])
def test_values(name, count, length):
    codec, encode = ENCODERS[name]
    values = sample((count, length), "u2")
    assert_same(
        decode_into([encode(row) for row in values], np.ones_like(values), codec=codec), values
    )


def test_a_damaged_chunk_is_named():
    chunks = [numcodecs.LZ4().encode(row) for row in sample((3, 500), "u2")]
    chunks[1] = chunks[1][:-9]
    with pytest.raises(DecodeError, match="chunk 1"):
        decode_into(chunks, np.empty((3, 500), "u2"), codec="lz4")


@pytest.mark.parametrize("last", [7, np.zeros(8, "u1")[::2], "out"])
def test_nothing_is_written_if_a_later_chunk_is_a_wrong_argument(last):
    out = np.zeros(8, "u1")
    with pytest.raises((TypeError, ValueError), match="chunk 1"):
        decode_into([b"abcd", out[4:] if isinstance(last, str) else last], out, codec="raw")
    assert not out.any()


@pytest.mark.parametrize("name", ["LZ4", "Blosc"])
@pytest.mark.parametrize("spare", [None, 0, 10])
def test_the_codec_classes(name, spare):
    values = sample((4096,), "u1")
    chunk = getattr(numcodecs, name)().encode(values)
    out = None if spare is None else np.zeros(4096 + spare, "u1")
    found = getattr(fastchunk.numcodecs, name)().decode(chunk, out)
    assert type(found) is bytes if out is None else found is out
    assert bytes(found)[:4096] == values.tobytes()
