"""Writes chunks from other libraries into a folder: for check.cpp, and as the fuzzers' seeds."""

import struct
import sys
from pathlib import Path

import hdf5plugin
import lz4.frame
import numcodecs
import numpy as np
from support.arrays import sample
from support.encoders import ENCODERS, Skipped, by_hdf5

from fastchunk import _core

FORMATS = _core.format_names()
LARGEST_SEED = 8192
OWN_FUZZER = ("lz4_block", "lz4_frame", "blosc", "lzf", "hdf5_blosc2")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def two_frames(values):
    skippable = struct.pack("<II", 0x184D2A50, 1) + b"-"
    return skippable.join(lz4.frame.compress(half.tobytes()) for half in np.array_split(values, 2))


def encoders():
    """(format, encoder), for those that are one format."""
    for name, (_, encode) in ENCODERS.items():
        formats = [format for format in FORMATS if name.startswith(format)]
        if formats and name not in ("shuffle_lz4", "blosc_crc32c", "crc32c_first", "lz4_zstd"):
            yield max(formats, key=len), encode
    yield "lz4_frame", two_frames
    yield "lzf", by_hdf5({"compression": "lzf"})
    for rows, settings in ((1, ("lz4", 5, 1)), (2, ("zstd", 1, 2)), (4, ("blosclz", 5, 0))):
        yield "hdf5_blosc2", by_hdf5(hdf5plugin.Blosc2(*settings), rows)
    yield "crc32c", lambda values: bytes(numcodecs.CRC32C().encode(values.tobytes()))
    yield (
        "shuffle",
        lambda values: bytes(numcodecs.Shuffle(values.itemsize).encode(values.tobytes())),
    )


def main(folder):
    for number, (format, encode) in enumerate(encoders()):
        fuzzer = format if format in OWN_FUZZER else "hdf5"
        for itemsize in (1, 2, 3, 4, 8, 16):
            for size in (100, 3072, 5001, 150_000, 200_000):
                values = sample((size // itemsize,), f"V{itemsize}", number + size + itemsize)
                if size == 200_000:  # long, and yet small enough for a seed
                    values = np.resize(values[: itemsize % 3 * 40 + 1], len(values))
                header = struct.pack("<I", values.nbytes - 1)[:3]
                header += bytes([FORMATS.index(format), itemsize - 1, size % 251])
                try:
                    name, stored = f"{number}-{format}-{itemsize}-{size}", header + encode(values)
                except Skipped:
                    continue
                write(folder / "stored" / name, stored)
                write(folder / "decoded" / name, values.tobytes())
                if len(stored) <= LARGEST_SEED:
                    write(folder / fuzzer / name, stored)

    index = struct.pack("<6Q", 8, 4, 2**64 - 1, 2**64 - 1, 1, 4)
    write(folder / "shard_index" / "whole", bytes(range(20)) + index)
    write(folder / "shard_index" / "nested", bytes(range(1, 21)) + index + bytes(8))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
