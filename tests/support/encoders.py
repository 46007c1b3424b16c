"""Chunks as other libraries write them."""

import gzip
import io
import itertools
import zlib

import h5py
import hdf5plugin
import lz4.block
import lz4.frame
import numcodecs
import numpy as np


def by_numcodecs(*codecs):
    def encode(chunk):
        for codec in codecs:
            chunk = codec.encode(chunk)
        return bytes(chunk)

    return encode


class Skipped(Exception):
    """The filter gained nothing, so HDF5 left it out."""


def by_hdf5(options, rows=1):
    def encode(chunk):
        shape = (rows, -1) if rows > 1 and len(chunk) % rows == 0 else -1
        with h5py.File(io.BytesIO(), "w") as file:
            elements = chunk.view(f"V{chunk.itemsize}").reshape(shape)
            dataset = file.create_dataset("d", data=elements, chunks=elements.shape, **options)
            mask, stored = dataset.id.read_direct_chunk((0,) * elements.ndim)
        if mask:
            raise Skipped
        return stored

    return encode


def blosc(*arguments):
    codec = numcodecs.Blosc(*arguments)
    return codec, lambda chunk: codec.encode(chunk.view(f"V{chunk.itemsize}"))


def chain(*codecs):
    return list(codecs), lambda chunk: by_numcodecs(*codecs)(chunk.view("u1"))


def shuffled_lz4(chunk):
    return chain(numcodecs.Shuffle(chunk.itemsize), numcodecs.LZ4())[1](chunk)


# name: (what to pass as `codec`, a function from a 1-D contiguous array to its stored bytes)
ENCODERS = {
    "raw": ("raw", lambda chunk: chunk.tobytes()),
    "lz4": chain(numcodecs.LZ4()),
    "lz4_auto": ("auto", lambda chunk: lz4.block.compress(chunk.tobytes())),
    "lz4_block": (
        "lz4_block",
        lambda chunk: lz4.block.compress(chunk.tobytes(), "high_compression", store_size=False),
    ),
    "lz4_frame": ("lz4_frame", lambda chunk: lz4.frame.compress(chunk.tobytes())),
    "lz4_frame_checked": (
        "auto",
        lambda chunk: lz4.frame.compress(
            chunk.tobytes(),
            block_linked=False,
            store_size=False,
            block_checksum=True,
            content_checksum=True,
        ),
    ),
    "blosc_lz4": blosc("lz4", 5, 1),
    "blosc_lz4_plain": blosc("lz4", 1, 0),
    "blosc_lz4hc_bits": blosc("lz4hc", 3, 2),
    "blosc_zstd": blosc("zstd", 1, 1, 200),
    "blosc_zstd_bits": blosc("zstd", 1, 2, 512),
    "blosc_zlib": blosc("zlib", 1, 1),
    "blosc_blosclz": blosc("blosclz", 5, 1),
    "blosc_stored": blosc("lz4", 0, 1),
    "blosc_of_bytes": ("auto", chain(numcodecs.Blosc("zstd", 1, 0, 131))[1]),
    "zstd": ({"id": "zstd"}, chain(numcodecs.Zstd(1, checksum=True))[1]),
    "gzip": ("gzip", lambda chunk: gzip.compress(chunk.tobytes(), 1, mtime=0)),
    "zlib": ("zlib", lambda chunk: zlib.compress(chunk.tobytes(), 1)),
    "shuffle_lz4": (["shuffle", "lz4"], shuffled_lz4),
    "blosc_crc32c": chain(numcodecs.Blosc(), numcodecs.CRC32C()),
    "crc32c_first": chain(numcodecs.CRC32C(location="start"), numcodecs.Zlib()),
    "lz4_zstd": chain(numcodecs.LZ4(), numcodecs.Zstd()),
    "fletcher32": chain(numcodecs.Fletcher32()),
    "hdf5_lz4": ("hdf5_lz4", by_hdf5(hdf5plugin.LZ4())),
    "hdf5_lz4_blocks": ("hdf5_lz4", by_hdf5(hdf5plugin.LZ4(nbytes=1001))),
    "bitshuffle_lz4": ("bitshuffle_lz4", by_hdf5(hdf5plugin.Bitshuffle())),
    "bitshuffle_zstd": ("bitshuffle_zstd", by_hdf5(hdf5plugin.Bitshuffle(64, "zstd"))),
    "bitshuffle": ("bitshuffle", by_hdf5(hdf5plugin.Bitshuffle(cname="none"))),
}


def encode_grid(array, chunk_shape, encode, order="C"):
    """A dict from grid position to chunk, in C order. Edge chunks are padded with 0xEE."""
    chunks = {}
    grid = [range(-(-n // length)) for n, length in zip(array.shape, chunk_shape, strict=True)]
    for position in itertools.product(*grid):
        part = array[(*region_of(position, chunk_shape), ...)]
        whole = np.empty(chunk_shape, array.dtype)
        whole.reshape(-1).view("u1")[...] = 0xEE
        whole[(*map(slice, part.shape), ...)] = part
        chunks[position] = encode(whole.ravel(order))
    return chunks


def region_of(position, chunk_shape):
    return tuple(slice(i * n, (i + 1) * n) for i, n in zip(position, chunk_shape, strict=True))
