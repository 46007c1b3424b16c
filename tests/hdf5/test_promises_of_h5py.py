"""Our calls keep h5py's promises: they are atomic, complete, and leave the process as it is."""

import ctypes
import functools
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from unittest import mock

import dask.array
import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray
from support.arrays import assert_same
from support.programs import on_linux, renames_open_files, run_program, without_sanitizers

import fastchunk
from fastchunk._storage.linked import library_behind

NOISE = np.random.default_rng(0).integers(1, 4, (64, 2**15), "u1")
SLOW = {"chunks": (1, 2**15), "compression": 9}
# The timer counts CPU time, so its signal arrives during the write, however busy the machine is.
SIGNALLED = """
import signal, h5py, numpy as np, fastchunk
values = np.random.default_rng(0).integers(1, 3, (395, 2**15), "u1")
slow = {"chunks": (10, 2**15), "compression": 9}

def signal_soon(handler):
    signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
"""


@pytest.fixture
def switch():
    with fastchunk.h5py.enable():
        yield


def written(path, values=NOISE, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=values, **options)
    return path


@pytest.mark.parametrize(
    "call",
    [
        "file.create_dataset('d', data=values, **slow)",
        "file.create_dataset('d', values.shape, 'u1', **slow)[...] = values",
        "fastchunk.write(file.create_dataset('d', values.shape, 'u1', **slow), values)",
    ],
)
def test_a_write_completes_before_ctrl_c_is_raised(tmp_path, call):
    program = f"""
        with fastchunk.h5py.enable(), h5py.File("a.h5", "w") as file:
            signal_soon(signal.default_int_handler)
            try:
                {call}
                file.flush()
            except KeyboardInterrupt:
                print((file["d"][...] == values).all())
    """
    assert run_program(program, tmp_path, prelude=SIGNALLED) == "True"


def test_what_a_signal_handler_appends_is_kept(tmp_path):
    program = """
        def append(*_):
            dataset.resize(396, 0)
            dataset[395] = 7

        with h5py.File("a.h5", "w") as file:
            dataset = file.create_dataset("d", values.shape, "u1", maxshape=(None, None), **slow)
            signal_soon(append)
            fastchunk.write(dataset, values, np.s_[:395])
            print((dataset[:395] == values).all(), dataset[395].min())
    """
    assert run_program(program, tmp_path, prelude=SIGNALLED) == "True 7"


def test_what_another_thread_appends_is_kept(tmp_path):
    values = np.tile(NOISE, (7, 1))[:395]
    with h5py.File(tmp_path / "a.h5", "w") as file, ThreadPoolExecutor(1) as pool:
        options = {"chunks": (10, 2**15), "maxshape": (None, None), "compression": 4}
        dataset = file.create_dataset("d", values.shape, "u1", **options)
        writing = pool.submit(fastchunk.write, dataset, values, np.s_[:395])
        time.sleep(0.02)
        dataset.resize(396, 0)
        dataset[395] = 7
        writing.result()
        assert_same(dataset[...], np.vstack([values, np.full(2**15, 7, "u1")]))


def beside(action, read, times=30):
    """Returns the results of several reads, during which another thread repeats the action."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.001):
            action()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            return [read() for _ in range(times)]
        finally:
            stop.set()
            repeating.result()


@pytest.mark.parametrize("way", ["read", "open", "part"])
def test_a_read_beside_a_write_sees_one_state(tmp_path, way):
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        dataset = file.create_dataset("d", (64, 2**17), "u1", chunks=(1, 2**17), compression=1)
        layout = h5py.VirtualLayout(dataset.shape, "u1")
        layout[...] = h5py.VirtualSource(dataset)
        with h5py.File(tmp_path / "master.h5", "w") as master:
            master.create_virtual_dataset("d", layout)
        with h5py.File(tmp_path / "master.h5") as master:
            read = {
                "read": functools.partial(fastchunk.read, dataset),
                "open": fastchunk.open(dataset).read,
                "part": functools.partial(fastchunk.read, master["d"]),
            }[way]
            states = iter(np.arange(10**6).astype("u1"))

            def write():
                dataset[...] = np.full(dataset.shape, next(states))

            assert set(beside(write, lambda: np.ptp(read()), 10)) == {0}


@pytest.mark.usefixtures("switch")
def test_a_read_beside_a_shrink_sees_one_state(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        dataset = file.create_dataset(
            "d", data=NOISE, maxshape=(None, None), chunks=(1, 2**15), compression=1
        )

        def shrink_and_restore():
            dataset.resize(32, 0)
            time.sleep(0.0002)
            with h5py._objects.phil:
                dataset.resize(64, 0)
                dataset[32:] = NOISE[32:]

        assert all(beside(shrink_and_restore, lambda: dataset[...].all(), 300))


@pytest.mark.parametrize("is_switched", [True, False])
def test_a_file_that_a_thread_is_reading_can_be_closed_and_made_again(tmp_path, is_switched):
    values = np.tile(NOISE, (16, 1))
    file = h5py.File(path := written(tmp_path / "a.h5", values, chunks=(8, 2**15), compression=1))
    dataset, started = file["d"], threading.Event()
    fastchunk.read(dataset, 0)

    def read():
        started.set()
        return dataset[...] if is_switched else fastchunk.read(dataset)

    with fastchunk.h5py.enable() if is_switched else nullcontext(), ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        started.wait()
        time.sleep(0.02)
        file.close()
        written(path, values * 2)
        # As in h5py, closing waits for the read. Without the switch, the read may fail instead.
        with nullcontext() if is_switched else suppress(ValueError):
            assert_same(reading.result(), values)


@without_sanitizers
@pytest.mark.parametrize("first_call", ["fastchunk.read(node)", "fastchunk.read('a.zarr')"])
def test_a_fork_while_another_thread_makes_its_first_call(tmp_path, first_call):
    written(tmp_path / "a.h5", **SLOW)
    xarray.Dataset({"d": ("x", [1])}).to_zarr(tmp_path / "group")
    (tmp_path / "group/d").rename(tmp_path / "a.zarr")
    program = f"""
        import faulthandler, fastchunk
        faulthandler.dump_traceback_later(30, exit=True)
        visiting = threading.Event()

        def visit(name, node):
            visiting.set()
            time.sleep(0.3)
            {first_call}

        thread = threading.Thread(target=h5py.File("a.h5").visititems, args=[visit])
        thread.start()
        visiting.wait()
        if (child := os.fork()) == 0:
            os._exit(0 if fastchunk.read(h5py.File("a.h5")["d"]).all() else 1)
        thread.join()
        print(os.waitpid(child, 0)[1])
    """
    prelude = "import os, threading, time, h5py\n"
    assert run_program(program, tmp_path, prelude=prelude) == "0"


@on_linux
@pytest.mark.parametrize(
    "read",
    [
        "fastchunk.read(file['d'])",
        "fastchunk.open(file['d'], cache=0)[3]",
        "with fastchunk.h5py.enable(): file['d'][...]",
        "fastchunk.read(virtual)",
        "dataset.d.values",
    ],
)
def test_the_programs_lock_on_the_file_stays(tmp_path, read):
    encoding = {"d": {"zlib": True, "chunksizes": (1, 2**15)}}
    xarray.Dataset({"d": (("y", "x"), NOISE)}).to_netcdf(tmp_path / "a.nc", encoding=encoding)
    with h5py.File(tmp_path / "master.h5", "w") as master:
        layout = h5py.VirtualLayout(NOISE.shape, "u1")
        layout[...] = h5py.VirtualSource("a.nc", "d", NOISE.shape)
        master.create_virtual_dataset("d", layout)
    program = f"""
        import fcntl, h5py, xarray
        file = h5py.File("a.nc", locking=False)
        virtual = h5py.File("master.h5", locking=False)["d"]
        if "file" not in {read!r}:
            file.close()  # HDF5 itself drops the lock when it opens a file for the second time.
        if "dataset" in {read!r}:
            dataset = xarray.open_dataset("a.nc", engine="fastchunk", cache=False, strict=True)
        fcntl.lockf(locked := open("a.nc", "r+b"), fcntl.LOCK_EX)
        descriptors = []
        for _ in range(5):
            {read}
            descriptors.append(len(os.listdir("/proc/self/fd")))
        locks = open("/proc/locks").read().count(f"POSIX  ADVISORY  WRITE {{os.getpid()}} ")
        print(locks, descriptors[1] == descriptors[-1])
    """
    assert run_program(program, tmp_path) == "1 True"


def test_a_file_object_that_overrides_only_readinto(tmp_path):
    class Scrambled(io.BytesIO):
        def readinto(self, buffer):
            count = super().readinto(buffer)
            np.frombuffer(buffer, "u1")[:count] ^= 0x55
            return count

    stored = np.fromfile(written(tmp_path / "a.h5"), "u1") ^ 0x55
    with h5py.File(Scrambled(stored.tobytes())) as file:
        assert_same(fastchunk.read(file["d"], strict=True), NOISE)


@pytest.mark.parametrize("when", ["before the switch", "after the switch", "without the switch"])
def test_a_patch_on_h5pys_indexing_is_not_bypassed(tmp_path, when):
    def patch():
        unpatched = h5py.Dataset.__getitem__
        doubling = functools.wraps(unpatched)(lambda *arguments: 2 * unpatched(*arguments))
        return mock.patch.object(h5py.Dataset, "__getitem__", doubling)

    steps = {
        "before the switch": (patch, fastchunk.h5py.enable),
        "after the switch": (fastchunk.h5py.enable, patch),
        "without the switch": (nullcontext, patch),
    }[when]
    with h5py.File(written(tmp_path / "a.h5", chunks=True, compression=1)) as file:
        opened = fastchunk.open(dataset := file["d"])
        assert_same(fastchunk.read(dataset), NOISE)
        with steps[0](), steps[1]():
            for found in dataset[...], fastchunk.read(dataset), opened[...]:
                assert_same(found, 2 * NOISE)
        assert_same(fastchunk.read(dataset, strict=True), NOISE)


@pytest.mark.usefixtures("switch")
def test_binary128_is_read_as_float64(tmp_path):
    quadruple = h5py.h5t.IEEE_F64LE.copy()
    quadruple.set_size(16), quadruple.set_precision(128), quadruple.set_ebias(16383)
    quadruple.set_fields(127, 112, 15, 0, 112)
    values = np.arange(20_000.0)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        made = h5py.h5d.create(file.id, b"d", quadruple, h5py.h5s.create_simple(values.shape))
        made.write(h5py.h5s.ALL, h5py.h5s.ALL, values)
        file["d"].read_direct(found := np.empty_like(values))
        assert_same(found, values)
        assert_same(np.asarray(file["d"], "f8"), values)


@pytest.mark.usefixtures("switch")
def test_a_filter_with_more_settings_than_h5py_can_list(tmp_path):
    """The N-bit filter has settings for each field of a record."""
    values = np.ones(10_000, [(f"f{n}", "i2") for n in range(60)])
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((1000,))
    hdf5 = library_behind(h5py.h5p.__file__, "H5open", ctypes.PyDLL)
    assert hdf5.H5Pset_nbit(ctypes.c_int64(properties.id)) == 0
    with h5py.File(tmp_path / "a.h5", "w") as file:
        kind, space = h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
        h5py.h5d.create(file.id, b"d", kind, space, properties).write(space, space, values)
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["d"][...], values)
        assert_same(fastchunk.read(file["d"]), values)


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize(
    "plugin", [hdf5plugin.Zstd(), hdf5plugin.Bitshuffle()], ids=["zstd", "bitshuffle"]
)
def test_a_small_read_of_a_damaged_chunk_raises_as_a_large_one_does(tmp_path, plugin, mode):
    values = np.arange(40 * 50, dtype="i4").reshape(40, 50)
    with h5py.File(written(tmp_path / "a.h5", values, chunks=(10, 50), **plugin), "r+") as file:
        stored = file["d"].id.read_direct_chunk((10, 0))[1]
        file["d"].id.write_direct_chunk((10, 0), stored[: len(stored) // 2])
        file["region"] = np.array(file["d"].regionref[12:14], h5py.regionref_dtype)
    program = f"""
        import h5py, hdf5plugin
        fastchunk.h5py.enable()
        dataset = h5py.File("a.h5", {mode!r})["d"]
        mask = np.arange(2000).reshape(40, 50) == 777
        region, blocks = dataset.file['region'][()], h5py.MultiBlockSlice(0, 12, 2)
        for key in (12, 3), 12, [-28], mask, region, blocks:
            try:
                print(dataset[key])
            except fastchunk.DecodeError as error:
                assert isinstance(error, OSError) and error.chunk == (1, 0)
        print(dataset[9, 3], dataset[np.roll(mask, 1000)])
    """
    assert run_program(program, tmp_path) == "453 [1777]"


@pytest.mark.parametrize("write", ["dataset[key] = new", "fastchunk.write(dataset, new, key)"])
def test_a_small_write_does_not_hide_the_damage_to_its_chunk(tmp_path, write):
    values = np.arange(40 * 50, dtype="i4").reshape(40, 50)
    path = written(tmp_path / "a.h5", values, chunks=(10, 50), **hdf5plugin.Zstd())
    with h5py.File(path, "r+") as file:
        stored = file["d"].id.read_direct_chunk((10, 0))[1]
        file["d"].id.write_direct_chunk((10, 0), stored[: len(stored) // 2])
    program = f"""
        import h5py, hdf5plugin
        fastchunk.h5py.enable()
        dataset = h5py.File("a.h5", "r+")["d"]
        for key in (12, 3), np.s_[5:15], np.s_[5:20]:
            new = np.full((40, 50), 7, "i4")[key]
            try:
                {write}
            except fastchunk.DecodeError as error:
                print(error.chunk)
        print((dataset[5:20] == 7).all())
    """
    assert run_program(program, tmp_path).splitlines() == ["(1, 0)", "(1, 0)", "True"]


def write_virtual(folder, file_name, name):
    with h5py.File(folder / "master.h5", "w") as file:
        layout = h5py.VirtualLayout(NOISE.shape, "u1")
        layout[...] = h5py.VirtualSource(file_name, name, NOISE.shape)
        file.create_virtual_dataset("d", layout)
    time.sleep(0.05)  # Nothing is kept of a file that has only just changed.
    return folder / "master.h5"


@pytest.mark.usefixtures("switch")
@pytest.mark.parametrize(
    "first_key", [np.s_[...], np.s_[3], NOISE == 2], ids=["all", "row", "mask"]
)
@renames_open_files
def test_slices_and_masks_give_one_version_of_a_replaced_part(tmp_path, first_key):
    written(tmp_path / "part.h5", chunks=True, compression=1)
    with h5py.File(write_virtual(tmp_path, "part.h5", "d")) as file:
        dataset, everything = file["d"], np.ones(NOISE.shape, bool)
        assert_same(dataset[first_key], NOISE[first_key])
        for change in 3, 6:
            written(tmp_path / "new.h5", NOISE + change, chunks=True).replace(tmp_path / "part.h5")
            time.sleep(0.05)
            assert_same(dataset[...].ravel(), dataset[everything])
            assert_same(dataset[3], dataset[everything].reshape(NOISE.shape)[3])
            assert_same(fastchunk.read(dataset), NOISE + change)


def test_a_part_whose_names_hold_a_percent_sign(tmp_path):
    with h5py.File(tmp_path / "5%.h5", "w") as file:
        file["a%b"], file["a%%b"] = NOISE, NOISE + 1
    with h5py.File(write_virtual(tmp_path, "5%%.h5", "a%%b")) as file:
        assert_same(fastchunk.read(file["d"], strict=True), file["d"][...])
    (tmp_path / "5%.h5").rename(tmp_path / "plain.h5")
    with h5py.File(write_virtual(tmp_path, "plain.h5", "a%%b")) as file:
        assert_same(fastchunk.read(file["d"], strict=True), NOISE)


def test_values_that_dask_reads_from_hdf5_can_be_written(tmp_path):
    with h5py.File(written(tmp_path / "a.h5", chunks=True, compression=1), "r+") as file:
        lazy = dask.array.from_array(file["d"], chunks=(16, -1))
        fastchunk.write(file["d"], lazy + 1)
        fastchunk.open(file["d"])[...] = lazy + 1
        assert_same(file["d"][...], NOISE + 2)
