"""Of a large remote Blosc chunk, only the selected blocks are fetched."""

import struct

import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.pipeline import readers

SHAPE = (32, 256, 512)


def levels(seed, largest=1000):
    return np.random.default_rng(seed).integers(0, largest, SHAPE, "u2")


def store(folder, values, **options):
    compressor = numcodecs.Blosc(**options)
    zarr.create_array(folder, data=values, chunks=SHAPE, compressors=compressor, zarr_format=2)
    return folder / "0.0.0"


def with_blocks_reversed(chunk):
    size, block_size = struct.unpack_from("<ii", chunk, 4)
    starts = np.frombuffer(chunk, "<i4", -(-size // block_size), 16)
    edges = [*sorted(starts), len(chunk)]
    blocks = [chunk[start : edges[edges.index(start) + 1]] for start in starts]
    moved = len(chunk) - np.cumsum(list(map(len, blocks)))
    return chunk[:16] + moved.astype("<i4").tobytes() + b"".join(reversed(blocks))


@readers
@pytest.mark.parametrize("form", ["plain", "reversed", "uncompressed"])
def test_little_is_fetched(tmp_path, server, remote, read, form):
    path = store(tmp_path, values := levels(0), clevel=0 if form == "uncompressed" else 5)
    if form == "reversed":
        path.write_bytes(with_blocks_reversed(path.read_bytes()))
    array = zarr.open_array(remote, mode="r")
    for selection in (np.s_[20], np.s_[0, :9], np.s_[31, 250:], np.s_[[3, 29], 5]):
        server.bytes_sent = 0
        assert_same(read(array, selection), values[selection])
        assert server.bytes_sent < path.stat().st_size / 2


@readers
@pytest.mark.parametrize("sends_tags", [True, False])
@pytest.mark.parametrize("clevel", [0, 5])
def test_a_chunk_that_is_replaced_between_requests(
    tmp_path, server, remote, read, sends_tags, clevel
):
    new = store(tmp_path / "new", values := levels(1, 300))
    path = store(tmp_path / "old", levels(0), clevel=clevel)
    server.sends_tags = sends_tags

    def replace(name, span):
        if name.endswith("0.0.0") and span and not span.startswith("bytes=0-") and new.exists():
            new.replace(path)

    server.before_reply = replace
    assert_same(read(zarr.open_array(remote, path="old", mode="r"), 20), values[20])


@readers
def test_a_server_without_ranges_and_a_missing_chunk(tmp_path, server, remote, read):
    path = store(tmp_path, values := levels(0))
    server.honours_ranges = False
    array = zarr.open_array(remote, mode="r")
    assert_same(read(array, 20), values[20])
    path.unlink()
    assert not read(array, 20).any()
