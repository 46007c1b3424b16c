"""Bounds on memory, and proof that no load or store strays."""

import ctypes
import mmap
import os
import struct
import zlib

import lz4.frame
import numcodecs
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample, tuned
from support.encoders import ENCODERS, encode_grid
from support.programs import on_linux, run_program, without_sanitizers

from fastchunk import decode_into

MIB = 2**20


def against_a_guard_page(size, side):
    """Bytes that start right after, or end right before, a page that faults when touched."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), "u1")
    for guard in (memory[:page], memory[-page:]):
        place = ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page)
        if os.name == "nt":
            no_access, before = 1, ctypes.byref(ctypes.c_ulong())
            assert ctypes.windll.kernel32.VirtualProtect(*place, no_access, before)
        else:
            assert ctypes.CDLL(None).mprotect(*place, 0) == 0
    return memory[page + (inner - size) * (side == "end") :][:size]


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("side", ["start", "end"])
def test_guard_pages_around_chunks_and_out(isa, name, side):
    codec, encode = ENCODERS[name]
    for seed, dtype in enumerate(["u1", "u2", "f4", "f8", "c16"] * 2):
        values = sample((17 + seed, 64 + 13 * seed), dtype, seed)
        for chunk_shape in (values.shape, (8, 20), (32, 48)):
            chunks = []
            for chunk in encode_grid(values, chunk_shape, encode).values():
                chunks.append(against_a_guard_page(len(chunk), side))
                chunks[-1][...] = np.frombuffer(chunk, "u1")
            out = against_a_guard_page(values.nbytes, side).view(dtype).reshape(values.shape)
            with tuned((16384, 131072, 131072, seed % 2 * 2**40)):
                assert_same(decode_into(chunks, out, chunk_shape=chunk_shape, codec=codec), values)


PEAK = """
    import pathlib
    chunks = [pathlib.Path("chunk").read_bytes()] * int(sys.argv[2])
    rows, columns = map(int, sys.argv[3:])
    out = np.ones((rows, columns * len(chunks)), "u4")
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = status("VmRSS")
    fastchunk.decode_into(chunks, out, chunk_shape=(rows, columns), codec=sys.argv[1], threads=2)
    print((status("VmHWM") - before) / 1024 / 2)
"""


@on_linux
@without_sanitizers
@pytest.mark.parametrize(
    ("codec", "encoder", "whole_chunks"),
    [
        ("lz4", "lz4", 0),
        ("lz4_frame", "lz4_frame", 0),
        ("blosc", "blosc_lz4", 0),
        ("zstd", "zstd", 1),
        ("zlib", "zlib", 1),
    ],
)
@pytest.mark.parametrize(("count", "shape"), [(2, (5000, 5000)), (256, (16384, 16))])
def test_peak_memory_of_a_thread(tmp_path, codec, encoder, whole_chunks, count, shape):
    values = np.resize(np.random.default_rng(0).integers(0, 2**32, 5001, "u4"), shape)
    (tmp_path / "chunk").write_bytes(ENCODERS[encoder][1](values.ravel()))
    peak = float(run_program(PEAK, tmp_path, codec, count, *shape))
    print(f"{codec}, chunks of {values.nbytes / MIB:.0f} MiB: {peak:.2f} MiB per thread")
    assert peak < 8 + whole_chunks * values.nbytes / MIB


@on_linux
@without_sanitizers
def test_bombs_and_absurd_headers_under_a_cap(tmp_path):
    zeros = bytes(200 * MIB)
    endless = 2**62
    bombs = {
        "zlib": zlib.compress(zeros, 1),
        "zstd": numcodecs.Zstd().encode(zeros),
        "lz4": numcodecs.LZ4().encode(zeros),
        "lz4_block": numcodecs.LZ4().encode(zeros)[4:],
        "lz4_frame": lz4.frame.compress(zeros, store_size=False),
        "blosc": struct.pack("<4B3I", 2, 1, 0x21, 4, 2**31 - 1, 2**31 - 1, 24) + bytes(8),
        "hdf5_lz4": struct.pack(">QII", endless, 2**32 - 1, 2**32 - 1),
        "bitshuffle_lz4": struct.pack(">QII", 1000, 2**32 - 8, 1) + b"\0",
        "lz4+zlib": zlib.compress(zeros, 1),
    }
    for name, bomb in bombs.items():
        (tmp_path / f"{name}.bomb").write_bytes(bomb)
    program = """
        import pathlib, resource
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 64 * 1024) * 1024,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for path in pathlib.Path().glob("*.bomb"):
            try:
                fastchunk.decode_into([path], np.empty(2000, "u1")[::2], codec=path.stem.split("+"))
            except fastchunk.DecodeError:
                print(path.stem)
    """
    assert set(run_program(program, tmp_path).split()) == set(bombs)


@on_linux
@without_sanitizers
@pytest.mark.parametrize("store", ["LocalStore", "FsspecStore.from_url"])
def test_absurd_zarr_shapes_under_a_cap(tmp_path, store):
    absurd = {
        "array": {"shape": (2**40, 2**40), "chunks": (1, 1)},
        "chunk": {"shape": (2**25, 2**25), "chunks": (2**25, 2**25)},
        "shard": {"shape": (2**25, 2**25), "chunks": (1, 1), "shards": (2**25, 2**25)},
    }
    for name, options in absurd.items():
        zarr.create_array(tmp_path / name, dtype="u1", fill_value=7, **options)
        (tmp_path / name / "c/0").mkdir(parents=True)
        (tmp_path / name / "c/0/0").write_bytes(numcodecs.Zstd().encode(b"\1"))
    program = f"""
        import resource, zarr
        arrays = [zarr.open_array(zarr.storage.{store}(name)) for name in {list(absurd)}]
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 512 * 1024) * 1024,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for array in arrays:
            for selection in (np.s_[0, :2], ...):
                try:
                    print(fastchunk.read(array, selection, strict=True, threads=1).sum())
                except fastchunk.DecodeError:
                    print("damaged")
                except (ValueError, MemoryError):
                    print("vast")
    """
    assert run_program(program, tmp_path).split() == ["8", "vast"] + ["damaged", "vast"] * 2


@without_sanitizers
def test_offsets_past_4_gib(tmp_path):
    """In `out`, in a chunk and in a file. All three are sparse, so little memory is used."""
    values = sample((3, 1000), "u1")
    chunks = encode_grid(values, (3, 400), ENCODERS["blosc_lz4"][1])
    out = np.memmap(tmp_path / "out", "u1", "w+", shape=(3, 2**31 + 5))[:, -1000:]
    assert_same(decode_into(chunks, out, chunk_shape=(3, 400)), values)
    found = np.empty_like(values)
    out.flush()
    selection = np.s_[:, -1000:]
    decode_into([tmp_path / "out"], found, codec="raw", shape=(3, 2**31 + 5), selection=selection)
    assert_same(found, values)


@without_sanitizers
def test_an_out_of_more_than_4_gib():
    values = np.arange(2**22, dtype="u4") // 1000
    chunks = [numcodecs.Blosc().encode(values + n) for n in range(3)]
    out = decode_into(chunks * 87, np.empty((261, len(values)), "u4"))
    assert out.nbytes > 2**32
    for row in (0, 127, 128, 255, 256, 260):
        assert_same(out[row], values + row % 3)


@on_linux
@without_sanitizers
def test_10000_calls_leak_neither_memory_nor_descriptors(tmp_path):
    program = """
        chunks, values = workload(2)
        open("chunk", "wb").write(chunks[0])
        def calls(count):
            for _ in range(count):
                assert decodes_right(["chunk", chunks[1]], values)
                for bad in ("nothing", "program.py", ".", chunks[1][:-9], 5):
                    try:
                        decodes_right(["chunk", bad], values)
                    except (OSError, ValueError, TypeError):
                        continue
                    sys.exit("no error")
            return status("VmRSS"), len(os.listdir("/proc/self/fd")), sys.getrefcount(chunks[1])
        before, after = calls(200), calls(2000)
        print(after[0] - before[0] < 512, after[1:] == before[1:])
    """
    assert run_program(program, tmp_path) == "True True"
