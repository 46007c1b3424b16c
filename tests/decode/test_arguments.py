"""What decode_into accepts, and that it refuses the rest before writing."""

import array
import mmap
import pickle
import sys

import numcodecs
import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from numpy.lib.stride_tricks import as_strided
from support.arrays import STRINGS, Canaried, assert_same
from support.encoders import ENCODERS, encode_grid

import fastchunk
from fastchunk import decode_into

VALUES = np.arange(24, dtype="i4").reshape(4, 6)
GRID = encode_grid(VALUES, (2, 3), ENCODERS["lz4"][1])
CHUNKS = list(GRID.values())

WRONG = {
    "too few chunks": (ValueError, {"chunks": CHUNKS[:3]}),
    "too many chunks": (ValueError, {"chunks": tuple(CHUNKS * 2)}),
    "endless chunks": (ValueError, {"chunks": iter(lambda: CHUNKS[0], None)}),
    "one bare chunk": (TypeError, {"chunks": CHUNKS[0]}),
    "one bare path": (TypeError, {"chunks": "abcd"}),
    "a number as chunk": (TypeError, {"chunks": [*CHUNKS[:3], 3]}),
    "a strided chunk": (ValueError, {"chunks": [*CHUNKS[:3], np.zeros(99, "u1")[::2]]}),
    "a path with NUL": (ValueError, {"chunks": [*CHUNKS[:3], "a\0b"]}),
    "a key off the grid": (ValueError, {"chunks": {**GRID, (2, 0): CHUNKS[0]}}),
    "a key as text": (ValueError, {"chunks": {"0.0": CHUNKS[0]}}),
    "a mapping without a grid": (ValueError, {"chunks": GRID, "chunk_shape": None}),
    "None without a grid": (ValueError, {"chunks": [CHUNKS[0], None], "chunk_shape": None}),
    "no chunks": (ValueError, {"chunks": [], "chunk_shape": None}),
    "chunk rank": (ValueError, {"chunk_shape": (2,)}),
    "chunk rank in a list": (ValueError, {"chunk_shape": [2]}),
    "chunk length 0": (ValueError, {"chunk_shape": (2, 0)}),
    "chunk length as float": (TypeError, {"chunk_shape": (2, 3.0)}),
    "absurd chunk": (ValueError, {"chunk_shape": (2**40, 2**40), "chunks": CHUNKS[:1]}),
    "absurd length": (ValueError, {"chunk_shape": (2, 2**70), "chunks": CHUNKS[:2]}),
    "absurd shape": (ValueError, {"shape": (2**61, 2**61), "selection": np.s_[:4, :6]}),
    "other shape": (ValueError, {"shape": (4, 5)}),
    "selection too small": (ValueError, {"selection": np.s_[:2]}),
    "index out of range": (ValueError, {"selection": ([0, 1, 2, 4],)}),
    "too many axes": (ValueError, {"selection": np.s_[:, :, :]}),
    "two ellipses": (ValueError, {"selection": (..., ...)}),
    "a short mask": (ValueError, {"selection": ([True],)}),
    "floats as indices": (TypeError, {"selection": ([0.0, 1.0, 2.0, 3.0],)}),
    "a new axis": (TypeError, {"selection": (None,)}),
    "step 0": (ValueError, {"selection": np.s_[::0]}),
    "another dtype": (TypeError, {"dtype": "f4"}),
    "order": (ValueError, {"order": "K"}),
    "fill out of range": (ValueError, {"fill_value": 2**40}),
    "NaN for integers": (ValueError, {"fill_value": float("nan")}),
    "no threads": (ValueError, {"threads": 0}),
    "threads as text": (TypeError, {"threads": "2"}),
    "unknown name": (ValueError, {"codec": "lz5"}),
    "not a codec": (TypeError, {"codec": 4}),
    "a chain too long": (ValueError, {"codec": ["raw"] * 33}),
    "another codec": (NotImplementedError, {"codec": numcodecs.BZ2()}),
    "another codec's name": (NotImplementedError, {"codec": "bz2"}),
}


@pytest.mark.parametrize(("error", "changes"), WRONG.values(), ids=WRONG)
def test_wrong_arguments_are_refused_before_any_write(error, changes):
    target = Canaried((4, 6), "i4")
    with pytest.raises(error) as raised:
        decode_into(**{"chunks": CHUNKS, "out": target.out, "chunk_shape": (2, 3), **changes})
    assert not isinstance(raised.value, fastchunk.DecodeError)
    target.assert_untouched()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.frombuffer(bytes(96), "i4").reshape(4, 6), "read-only"),
        (as_strided(np.zeros(24, "i4"), (4, 6), (0, 4)), "overlap"),
        (as_strided(np.zeros(24, "i4"), (4, 6), (12, 4)), "overlap"),
        (as_strided(np.zeros(24, "i4"), (4, 6), (24, 2)), "overlap"),
        (np.zeros((4, 6), object), "Python objects"),
        (np.zeros((4, 6), [("a", object)]), "Python objects"),
        (np.zeros((4, 6), STRINGS), "fixed size"),
        (bytearray(96), "NumPy array"),
    ],
)
def test_unusable_destinations(out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        decode_into(CHUNKS, out, chunk_shape=(2, 3))


def test_interleaved_strides_that_do_not_overlap():
    out = as_strided(np.zeros(9, "u1"), (2, 3), (3, 2))
    assert decode_into([b"abcdef"], out, codec="raw").tobytes() == b"abcdef"


def test_a_chunk_may_lie_between_the_elements_of_out_but_not_on_them():
    memory = np.arange(16, dtype="u1").reshape(2, 8)
    with pytest.raises(ValueError, match="shares memory"):
        decode_into([memory[0, 1:5]], memory[:, :2], codec="raw")
    assert decode_into([memory[0, 2:6]], memory[:, :2], codec="raw").tolist() == [[2, 3], [4, 5]]


def test_every_kind_of_chunk_into_a_memmap(tmp_path):
    path = tmp_path / "chunk é"
    path.write_bytes(b"abcd")
    with mmap.mmap(-1, 4) as mapped:
        mapped.write(b"abcd")
        chunks = [b"abcd", bytearray(b"abcd"), memoryview(b"_abcd")[1:], array.array("H", b"abcd")]
        chunks += [np.frombuffer(b"abcd", "f4"), mapped, path, str(path), np.str_(path)]
        out = np.memmap(tmp_path / "out", "u1", "w+", shape=(9, 4))
        assert decode_into(chunks, out, codec="raw").tobytes() == b"abcd" * 9


def test_a_list_that_is_emptied_during_the_call(tmp_path):
    class Emptying:
        def __fspath__(self):
            chunks.clear()
            return str(tmp_path / "chunk")

    (tmp_path / "chunk").write_bytes(b"a")
    chunks = [Emptying(), *(bytearray(b"b") for _ in range(99_999))]
    assert (
        decode_into(chunks, np.empty(100_000, "u1"), codec="raw").tobytes() == b"a" + b"b" * 99_999
    )


def test_a_path_that_does_not_exist_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"chunk \(1, 1\).*nothing"):
        decode_into([*CHUNKS[:3], tmp_path / "nothing"], VALUES.copy(), chunk_shape=(2, 3))


def test_only_the_chunks_that_are_touched_are_decoded():
    out = np.empty(3, "i4")
    chunks = [b"junk", b"junk", b"junk", CHUNKS[3]]
    decode_into(chunks, out, chunk_shape=(2, 3), shape=(4, 6), selection=np.s_[3, 3:])
    assert_same(out, VALUES[3, 3:])


def test_a_selection_over_clipped_chunks():
    values = np.arange(105, dtype="i2").reshape(5, 7, 3)
    selection = np.s_[1:4, 2:6, 1:]
    chunks = encode_grid(values, (2, 3, 8), ENCODERS["blosc_lz4"][1])
    out = np.empty((3, 4, 2), "i2")
    decode_into(chunks, out, chunk_shape=(2, 3, 8), shape=values.shape, selection=selection)
    assert_same(out, values[selection])


def test_a_sparse_mapping_of_a_vast_array():
    chunks = {2**50: b"abcd"}
    out = np.empty(8, "u1")
    selection = np.s_[2**52 - 2 : 2**52 + 6]
    decode_into(chunks, out, chunk_shape=(4,), shape=(2**60,), selection=selection, codec="raw")
    assert out.tobytes() == b"\0\0abcd\0\0"


@pytest.mark.parametrize(
    ("dtype", "fill", "expected"),
    [("f4", np.nan, np.nan), (">i2", 258, 258), ("S2", 0, b""), ("i4", None, 0), ("U1", "é", "é")],
)
def test_fill_values_overwrite_a_dirty_destination(dtype, fill, expected):
    out = Canaried((3, 5), dtype).out
    decode_into([None] * 4, out, chunk_shape=(2, 3), fill_value=fill)
    assert_same(out, np.full((3, 5), expected, dtype))


def test_no_axes_no_elements_and_most_axes():
    assert decode_into([b"\x07"], np.empty((), "u1"), chunk_shape=(), codec="raw") == 7
    assert decode_into([], np.empty((0, 5)), chunk_shape=(2, 2)).shape == (0, 5)
    out = np.empty((2,) + (1,) * 30 + (2,), "u1")
    assert (
        decode_into([b"ab", b"cd"], out, chunk_shape=(2,) + (1,) * 31, codec="raw").tobytes()
        == b"acbd"
    )


@pytest.mark.parametrize(
    ("variable", "value"), [("FASTCHUNK_ISA", "mmx"), ("FASTCHUNK_NUM_THREADS", "two")]
)
def test_a_wrong_environment_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=f"{variable} is '{value}'"):
        decode_into(CHUNKS, VALUES.copy(), chunk_shape=(2, 3))


@pytest.mark.parametrize(("kernels", "feature"), [("avx2", "AVX2"), ("avx512", "AVX512BW")])
def test_the_kernels_are_those_that_numpy_says_the_cpu_can_run(kernels, feature):
    if kernels == "avx512" and sys.platform == "darwin":
        pytest.skip("macOS announces the registers of AVX-512 only once a thread has used them")
    assert (kernels in fastchunk.info().isas) == __cpu_features__.get(feature, False)


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("FASTCHUNK_NUM_THREADS", "7")
    assert fastchunk.info().threads == 7


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(fastchunk.DecodeError("cause", (1, 2))))
    assert (str(error), error.chunk) == ("cause", (1, 2))


def test_a_codec_that_is_changed_between_calls():
    values, codec = np.arange(64, dtype="u4"), numcodecs.Shuffle()
    for codec.elementsize in 4, 2, 4:
        out = fastchunk.decode_into([codec.encode(values)], np.empty_like(values), codec=codec)
        assert np.array_equal(out, values)


def test_the_limit_on_axes():
    def decode(rank):
        grid = {"shape": (1,) * rank, "chunk_shape": (1,) * rank, "selection": (0,) * rank}
        return decode_into([b"\7"], np.zeros((), "u1"), codec="raw", **grid)

    assert decode(64) == 7
    for rank in 65, 200:
        with pytest.raises(ValueError, match="at most 64 axes"):
            decode(rank)
