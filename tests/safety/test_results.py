"""Large results take the memory of freed ones, and stay ordinary arrays."""

import pickle

import numpy as np
import pytest
import zarr
from support.pipeline import piped
from support.programs import on_linux, run_program, without_sanitizers
from zarr.storage import MemoryStore, WrapperStore

import fastchunk

SHAPE = (2048, 2048)

# The programs below measure how far their memory has grown, in MiB, after a first read. They
# leave out mapped files, because a forked child maps the libraries' code again as it runs it. That
# adds 3 MiB or more, depending on what the page cache holds.
MEASURING = """
        import resource, zarr
        array = zarr.create_array({}, shape=(2**30,), chunks=(2**20,), dtype="u1", fill_value=3)
        def read(mebibytes):
            return fastchunk.read(array, np.s_[: int(mebibytes * 2**20)], threads=1)
        read(1)
        before = {field: status(field) for field in ("RssAnon", "VmSize", "VmData", "Threads")}
        def growth(field="RssAnon"):
            return (status(field) - before[field]) / 1024
        def eventually(condition):
            return any(condition() or time.sleep(0.05) for _ in range(400))
"""


@pytest.fixture
def lasting_spares(monkeypatch):
    """Keeps spares without a time limit, so that a slow machine reuses them too."""
    monkeypatch.setenv("FASTCHUNK_SPARE_BYTES", str(2**26))


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTCHUNK_SPARE_BYTES", raising=False)
    return lambda program: run_program(MEASURING + program, tmp_path)


@pytest.mark.parametrize("store", [MemoryStore, lambda: WrapperStore(MemoryStore())])
def test_old_values_never_show(store, lasting_spares):
    full = zarr.create_array(store(), shape=SHAPE, chunks=(512, 512), dtype="i4", fill_value=-1)
    empty = zarr.create_array({}, shape=SHAPE, chunks=(512, 512), dtype="i4", fill_value=0)
    address = fastchunk.read(full, strict=True).ctypes.data
    result = fastchunk.read(empty, strict=True)
    assert result.ctypes.data == address
    assert not result.any()
    assert fastchunk.read(full, strict=True).ctypes.data != address


def test_each_size_gets_its_own_spare_again(tmp_path, lasting_spares):
    program = """
        import zarr
        array = zarr.create_array({}, shape=(2**24,), chunks=(2**20,), dtype="u1", fill_value=3)
        small, large = (fastchunk.read(array, np.s_[: n * 2**20]) for n in (4, 6))
        addresses = [small.ctypes.data, large.ctypes.data]
        del small, large
        again = [fastchunk.read(array, np.s_[: n * 2**20]) for n in (4, 6)]
        print([result.ctypes.data for result in again] == addresses)
    """
    assert run_program(program, tmp_path) == "True"


def test_a_result_is_an_ordinary_array():
    result = fastchunk.read(zarr.create_array({}, shape=SHAPE, dtype="i4", fill_value=3))
    assert (type(result), result.base, result.flags.owndata) == (np.ndarray, None, True)
    assert (pickle.loads(pickle.dumps(result)) == 3).all()
    result.resize((4096, 2048), refcheck=False)
    assert (result[:2048] == 3).all()
    assert not result[2048:].any()


@on_linux
@without_sanitizers
@pytest.mark.parametrize(("limit", "kept"), [(0, 0), (40 * 2**20, 2)])
def test_what_is_kept_is_bounded_and_the_system_may_take_it(tmp_path, monkeypatch, limit, kept):
    monkeypatch.setenv("FASTCHUNK_SPARE_BYTES", str(limit))
    program = f"""
        import zarr
        array = zarr.create_array({{}}, shape={SHAPE}, dtype="i4", fill_value=3)
        results = [fastchunk.read(array) for _ in range(4)]
        del results
        lazy = next(line for line in open("/proc/self/smaps_rollup") if line.startswith("LazyFree"))
        print(round(int(lazy.split()[1]) / 16384))
    """
    assert run_program(program, tmp_path) == str(kept)


@on_linux
@without_sanitizers
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_result_asks_for_huge_pages(tmp_path, monkeypatch, order):
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "0")  # as np.zeros was before NumPy 2.2
    program = f"""
        import zarr
        array = zarr.create((4096, 4096), dtype="i4", order="{order}", zarr_format=2)
        result = fastchunk.read(array)
        middle, within = result.ctypes.data + result.nbytes // 2, False
        for words in map(str.split, open("/proc/self/smaps")):
            if "-" in words[0]:
                within = middle in range(*(int(end, 16) for end in words[0].split("-")))
            elif within and words[0] == "VmFlags:":
                print("hg" in words or not os.path.exists("/sys/kernel/mm/transparent_hugepage"))
    """
    assert run_program(program, tmp_path) == "True"


def test_the_pipeline_reuses_memory_but_fills_the_callers_own(lasting_spares):
    array = piped(zarr.create_array({}, shape=SHAPE, chunks=(512, 512), dtype="i4", fill_value=3))
    address = fastchunk.read(array).ctypes.data
    assert array[...].ctypes.data == address
    own = np.zeros(SHAPE, "i4")
    array.get_basic_selection(..., out=zarr.core.buffer.cpu.NDBuffer.from_numpy_array(own))
    assert (own == 3).all()


@on_linux
@without_sanitizers
@pytest.mark.parametrize(("count", "mebibytes"), [(1, 200), (10, 20)])
def test_little_is_kept_by_default(measure, count, mebibytes):
    program = f"""
        results = [read({mebibytes}) for _ in range({count})]
        del results
        print(growth())
    """
    assert float(measure(program)) < 64 + 4


@on_linux
@without_sanitizers
def test_spares_and_their_thread_go_away_without_another_call(measure):
    program = """
        def is_released():
            read(16)
            return eventually(lambda: growth() < 4 and growth("Threads") <= 0)
        print(is_released(), flush=True)
        read(24)  # The child lacks this spare and the thread that would release it.
        if os.fork() == 0:
            before.update(RssAnon=status("RssAnon"), Threads=1)
            print(is_released(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert measure(program).split() == ["True", "True"]


@on_linux
@without_sanitizers
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_numpy_can_have_the_memory_of_a_freed_result_under_a_ulimit(measure, limit, field):
    program = f"""
        resource.setrlimit(resource.{limit}, ((status("{field}") + 80 * 1024) * 1024,) * 2)
        read(50)
        print(np.ones(50 * 2**20, "u1").all())
    """
    assert measure(program) == "True"


@on_linux
@without_sanitizers
@pytest.mark.parametrize(("mebibytes", "freed"), [(4.02, 0), (4.02, 6), (16.1, 20)])
def test_results_take_about_their_size(measure, mebibytes, freed):
    program = f"""
        results = []
        for _ in range(12):
            read({freed})
            results.append(read({mebibytes}))
        assert all((result[-4096:] == 3).all() for result in results)
        print(growth() * 2**20 / sum(result.nbytes for result in results))
    """
    assert 0.9 < float(measure(program)) < 1.1
