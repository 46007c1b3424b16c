"""decode_into, on chunks that are already in memory."""

import ctypes
from functools import lru_cache

import numpy as np
import pytest
from contenders import CORES, POOL, decoder, in_turns, touched_like
from workloads import BLOSC, IN_MEMORY, LZ4, WORKLOADS, Workload, field

import fastchunk


@lru_cache(maxsize=1)
def chunks_of(work):
    return work.chunks()


def decoder_of(name, work, **options):
    return decoder(name, chunks_of(work), work.chunk_shape, work.codec, **options)


@lru_cache(maxsize=1)
def as_blosc2(work):
    blosc2 = pytest.importorskip("blosc2")
    filters = [blosc2.Filter.SHUFFLE if work.codec is BLOSC else blosc2.Filter.NOFILTER]
    cparams = blosc2.CParams(blosc2.Codec.LZ4, clevel=5 if work.codec else 0, filters=filters)
    return blosc2.asarray(work.values, chunks=work.chunk_shape, cparams=cparams)


@in_turns(IN_MEMORY, ["fastchunk", "naive", "naive in threads", "blosc2"])
def test_kernel(measure, case, contender, turn):
    work = WORKLOADS[case]
    out = touched_like(work.values)
    if contender == "blosc2":
        array, bounds = as_blosc2(work), ((0,) * out.ndim, out.shape)
        measure(lambda: array.get_slice_numpy(out, bounds), work.values)
    else:
        decode = decoder_of(contender, work)
        measure(lambda: decode(out), work.values)


@in_turns(
    ["touched", "touched, with zeros", "new"],
    ["memset, 1 thread", "memset", "streaming stores, 1 thread", "streaming stores"],
)
def test_fill(measure, case, contender, turn):
    """The limit: writing memory, with nothing to decode."""
    touched = np.ones((CORES * 8, 2**29 // CORES // 8), "u1")
    threads = 1 if "1 thread" in contender else CORES

    value = 0 if "zeros" in case else 7

    def fill():
        out = np.empty_like(touched) if case == "new" else touched
        if contender.startswith("memset"):
            list(
                POOL.map(
                    lambda p: ctypes.memset(p.ctypes.data, value, p.size), np.split(out, threads)
                )
            )
            return out
        return fastchunk.decode_into(
            [None], out, chunk_shape=out.shape, fill_value=value, threads=threads
        )

    measure(fill, lambda out: out.min() == out.max() == value, nbytes=touched.nbytes)


CODECS = {"blosc": BLOSC, "lz4": LZ4, "raw": None}


@in_turns([f"{name} {size}" for name in CODECS for size in (64, 1024)], ["fastchunk", "naive"])
def test_one_chunk(measure, case, contender, turn):
    name, kibibytes = case.split()
    work = Workload(field, (1, int(kibibytes), 256), (1, int(kibibytes), 256), CODECS[name])
    decode, out = decoder_of(contender, work), touched_like(work.values)
    measure(lambda: decode(out), work.values, repeats=50, rounds=15)


# Rows of chunks, chunks in a row, and a chunk's shape.
SCALES = {
    "20,000 chunks": (200, 100, (32, 32)),
    "200,000 chunks": (2000, 100, (32, 32)),
}


@in_turns(["chunks"], SCALES)
def test_scale_in_chunks(measure, case, contender, turn):
    rows, columns, chunk_shape = SCALES[contender]
    band = field((1, chunk_shape[0], chunk_shape[1] * columns))[0]
    row = [BLOSC.encode(np.ascontiguousarray(part)) for part in np.hsplit(band, columns)]
    chunks = [bytearray(chunk) for _ in range(rows) for chunk in row]  # copies, so none is in cache
    out = np.ones((rows * band.shape[0], band.shape[1]), band.dtype)
    measure(
        lambda: fastchunk.decode_into(chunks, out, chunk_shape=chunk_shape, codec="blosc"),
        lambda result: all(np.array_equal(part, band) for part in np.vsplit(result, rows)),
        nbytes=out.nbytes,
    )
