"""When the system says no: a clear exception or the right result, and the next call works."""

import errno
import os
import time

import numcodecs
import numpy as np
import pytest
from support.links import make_link
from support.programs import on_linux, run_program, without_sanitizers

from fastchunk import DecodeError, decode_into


def test_paths_that_are_not_regular_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    make_link(tmp_path / "loop", "loop")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "loop"):
        with pytest.raises(OSError, match="chunk 0") as raised:
            decode_into([path], np.empty(4, "u1"), codec="raw")
        assert raised.value.filename == str(path)


def test_an_unreadable_file(tmp_path):
    program = """
        chunks, values = workload(2)
        open("secret", "wb").write(chunks[1])
        os.chmod("secret", 0)
        if os.getuid() == 0:
            os.seteuid(65534)
        try:
            decodes_right([chunks[0], "secret"], values)
        except PermissionError as error:
            print(error.strerror, decodes_right(chunks, values))
    """
    assert run_program(program, tmp_path) == "chunk 1: Permission denied True"


def test_a_file_that_shrinks_while_it_is_read(tmp_path):
    program = """
        import signal
        signal.signal(signal.SIGALRM, lambda *_: os.truncate("chunk", 100))
        with open("chunk", "wb") as file:
            file.truncate(2**40)  # sparse, and so long that the read is sure to be under way
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            out, sparse = np.empty(2**24, "u1"), np.s_[:: 2**16]
            fastchunk.decode_into(["chunk"], out, codec="raw", shape=(2**40,), selection=sparse)
        except fastchunk.DecodeError as error:
            print("shrank" in str(error) or "100 bytes" in str(error), decodes_right(*workload()))
    """
    assert run_program(program, tmp_path) == "True True"


@on_linux
@without_sanitizers
def test_a_failed_allocation(tmp_path):
    program = """
        import resource
        chunk, out = numcodecs.Zstd().encode(bytes(2**28)), np.empty(10, "u1")
        work = workload()
        decodes_right(*work)
        time.sleep(0.5)  # A helper that starts late reserves 64 MiB for its heap.
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 50_000) * 1024, -1))
        try:
            fastchunk.decode_into([chunk] * 2, out, chunk_shape=(2**28,), shape=(2**29,),
                                  selection=np.s_[2**28 - 5 : 2**28 + 5])
        except MemoryError:
            print(decodes_right(*work))
    """
    assert run_program(program, tmp_path) == "True"


@on_linux
@without_sanitizers
def test_threads_that_cannot_start(tmp_path):
    program = """
        import resource
        chunks, values = workload()
        out = np.zeros_like(values)
        fastchunk.decode_into(chunks, np.empty_like(values), threads=1)
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 1000) * 1024, -1))  # no stack
        fastchunk.decode_into(chunks, out, threads=4)
        threads = status("Threads")
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        again = decodes_right(chunks, values, threads=4)
        print(threads, (out == values).all(), again, status("Threads"))
    """
    assert run_program(program, tmp_path) == "1 True True 4"


@on_linux
@without_sanitizers
@pytest.mark.parametrize("codec", ["LZ4", "Zstd"])
def test_memory_that_runs_out_just_after_a_thread_has_started(tmp_path, codec):
    program = """
        import resource
        codec, (_, values) = getattr(numcodecs, sys.argv[1])(), workload()
        chunks, out = list(map(codec.encode, values)), np.zeros_like(values)
        fastchunk.decode_into(chunks, np.empty_like(values), threads=1)
        stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
        stack = stack if stack > 0 else 2**21
        RIGHT, WRONG, REFUSED = range(3)
        outcomes = []
        for room in [*range(stack - 2**14, stack + 2**18 + 2**16, 4096), 2**30]:
            if (child := os.fork()) == 0:
                resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") * 1024 + room, -1))
                try:
                    fastchunk.decode_into(chunks, out, threads=2)
                except MemoryError:
                    os._exit(REFUSED)
                os._exit(RIGHT if out.data == values.data else WRONG)
            outcomes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        print(set(outcomes) - {RIGHT, REFUSED}, outcomes[-1] == RIGHT)
    """
    assert run_program(program, tmp_path, codec) == "set() True"


def test_a_zarr_read_whose_thread_could_not_start_never_runs_later(tmp_path):
    program = """
        import zarr
        from unittest import mock
        zarr.create_array("array", data=np.ones(10))
        fastchunk.zarr.enable()
        array = zarr.open_array("array")
        out = zarr.core.buffer.cpu.NDBuffer.from_numpy_array(np.zeros(10))
        with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError("no thread")):
            try:
                array.get_basic_selection(..., out=out)
            except RuntimeError as error:
                print(error, end=" ")
        print(array[...].sum(), out.as_numpy_array().sum())
    """
    assert run_program(program, tmp_path) == "no thread 10.0 0.0"


@on_linux
@without_sanitizers
def test_a_low_limit_on_open_files(tmp_path):
    program = """
        import errno, resource
        values = np.arange(2**23, dtype="i4").reshape(2**13, -1)
        paths = [f"chunk{n}" for n in range(64)]
        for path, part in zip(paths, np.hsplit(values, 64)):
            part.copy().tofile(path)
        options = {"chunk_shape": (2**13, 16), "codec": "raw", "threads": 2}
        in_use = len(os.listdir("/proc/self/fd")) - 1
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (in_use, hard))
        try:
            decodes_right(paths, values, **options)
        except OSError as error:
            resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 2, hard))  # one for each thread
            print(error.errno == errno.EMFILE, decodes_right(paths, values, **options))
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    """
    assert run_program(program, tmp_path) == "True True"


def test_nothing_is_written_after_a_call_has_raised():
    chunk = numcodecs.LZ4().encode(np.arange(1, 2**19 + 1, dtype="u4"))
    out = np.empty((16, 2**19), "u4")
    for damaged in range(16):
        with pytest.raises(DecodeError):
            decode_into([chunk[: -1 if n == damaged else None] for n in range(16)], out, threads=4)
        out[...] = 0
        time.sleep(0.005)
        assert not out.any()


@without_sanitizers
@pytest.mark.parametrize("way", ["engine", "open"])
def test_every_shortage_of_descriptors_is_an_os_error(tmp_path, way):
    program = """
        import contextlib, resource, h5py, xarray
        values = np.arange(10**6).reshape(1000, -1)
        encoding = {"v": {"zlib": True, "chunksizes": (100, 100)}}
        xarray.Dataset({"v": (("y", "x"), values)}).to_netcdf("a.nc", encoding=encoding)
        time.sleep(0.1)
        if sys.argv[1] == "engine":
            array = xarray.open_dataset("a.nc", engine="fastchunk", cache=False, chunk_cache=0).v
        else:
            array = fastchunk.open(h5py.File("a.nc")["v"], cache=0)
        np.asarray(array)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        taken, outcomes = [], set()
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.dup(0))
        for descriptor in taken[:4]:
            try:
                outcomes.add(str((np.asarray(array) == values).all()))
            except OSError as error:
                outcomes.add(str(error.errno))
            os.close(descriptor)
        print(*sorted(outcomes))
    """
    # An open HDF5 file is read through its own descriptor.
    assert run_program(program, tmp_path, way) == f"{errno.EMFILE} " * (way == "engine") + "True"
