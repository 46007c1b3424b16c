"""The pool among forks, other threads, signals and exit."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import assert_same, sample
from support.encoders import ENCODERS, encode_grid
from support.programs import on_linux, run_program, without_sanitizers

from fastchunk import _core, decode_into

# A selection that takes hours: every chunk must be decoded for one of its elements.
ENDLESS = """
def endless(**options):
    chunk = numcodecs.LZ4().encode(np.random.default_rng(0).integers(0, 4, 2**25, "u1"))
    fastchunk.decode_into([chunk] * 10**6, np.empty(10**6, "u1"), chunk_shape=(2**25,),
                          shape=(10**6 * 2**25,), selection=np.s_[:: 2**25], **options)
"""


@on_linux
def test_threads_start_only_when_they_are_needed(tmp_path):
    program = """
counts = [status("Threads")]
small = [numcodecs.LZ4().encode(b"ab")] * 2, np.frombuffer(b"abab", "u1")
for work, threads in ((workload(), 1), (small, 3), (workload(), 3), (workload(), 3)):
    assert decodes_right(*work, threads=threads)
    counts.append(status("Threads"))
print(counts, "zarr" in sys.modules, "h5py" in sys.modules)
"""
    assert run_program(program, tmp_path) == "[1, 1, 1, 3, 3] False False"


@on_linux
def test_the_default_follows_the_affinity(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTCHUNK_NUM_THREADS", raising=False)
    program = (
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(fastchunk.info().threads)"
    )
    assert run_program(program, tmp_path) == "1"


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/a/b", {"a/b/cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpuset:/x\n2:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "150000"}, 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1"}, None),
    ],
)
@pytest.mark.skipif(os.name == "nt", reason="Windows has no cgroups")
def test_cgroup_quotas(tmp_path, groups, files, cpus):
    files = {"cpu/cpu.cfs_period_us": "100000", "../../../proc/self/cgroup": groups, **files}
    for name, text in files.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert _core.cgroup_cpus(str(tmp_path)) == cpus


def test_16_concurrent_callers():
    def call(seed):
        values = sample((600, 900), "u2", seed)
        chunks = encode_grid(values, (300, 100), ENCODERS["lz4"][1])
        for threads in [None, 3, 20] * 7:
            out = np.empty_like(values)
            assert_same(decode_into(chunks, out, chunk_shape=(300, 100), threads=threads), values)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(16)))


@without_sanitizers
def test_fork_while_another_thread_decodes(tmp_path):
    program = """
work, stop = workload(), threading.Event()
def load():
    while not stop.is_set():
        assert decodes_right(*work, threads=3)
thread = threading.Thread(target=load)
thread.start()
codes = set()
for _ in range(30):
    if (child := os.fork()) == 0:
        os._exit(0 if decodes_right(*work, threads=3) else 1)
    codes.add(os.waitpid(child, 0)[1])
stop.set()
thread.join()
print(codes)
"""
    assert run_program(program, tmp_path) == "{0}"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing(tmp_path, method):
    program = """
import multiprocessing
def task(count):
    return decodes_right(*workload(count), threads=2)
if __name__ == "__main__":
    task(8)
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(pool.map(task, [4, 8, 16]))
"""
    assert run_program(program, tmp_path, method) == "[True, True, True]"


@pytest.mark.parametrize("call", ["endless()", "while True: decodes_right(*work)"])
def test_exit_with_a_call_under_way(tmp_path, call):
    program = f"""{ENDLESS}
work = workload()
def forever():
    {call}
class SlowToDie:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)  # so that the thread asks for the GIL during shutdown
last = SlowToDie()
threading.Thread(target=forever, daemon=True).start()
time.sleep(1.5)
print("leaving")
"""
    assert run_program(program, tmp_path) == "leaving"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_long_call(tmp_path, threads):
    program = f"""{ENDLESS}
import signal, traceback
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt():
    main = threading.main_thread().ident
    while not sys._current_frames()[main].f_code.co_name.startswith("_decode_"):
        time.sleep(0.01)
    time.sleep(0.2)
    press_ctrl_c()
threading.Thread(target=interrupt).start()
try:
    endless(threads={threads})
except KeyboardInterrupt:
    print(decodes_right(*workload()))
"""
    assert run_program(program, tmp_path) == "True"


def test_a_signal_handler_may_decode_in_the_middle_of_a_call(tmp_path):
    program = """
import signal
small, answers = workload(2), []
values = np.random.default_rng(0).integers(0, 4, 2**22, "u1")
chunks, out = [numcodecs.LZ4().encode(values)] * 64, np.empty((64, 2**23), "u1")[:, ::2]
signal.signal(signal.SIGALRM, lambda *_: answers.append(decodes_right(*small)))
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
fastchunk.decode_into(chunks, out, threads=1)
signal.setitimer(signal.ITIMER_REAL, 0)
print(set(answers), (out == values).all())
"""
    assert run_program(program, tmp_path) == "{True} True"


@pytest.mark.parametrize(
    "call", ["fastchunk.read(array)", "array[...]", "asyncio.run(array.async_array.getitem(...))"]
)
def test_ctrl_c_and_exit_while_a_store_stalls(tmp_path, call):
    if os.name == "nt" and call == "array[...]":
        pytest.skip("Windows cannot interrupt zarr's own wait")
    program = f"""
import asyncio, signal, zarr
class Stalled(zarr.storage.WrapperStore):
    async def get(self, key, prototype, byte_range=None):
        if key.startswith("c/"):
            await asyncio.sleep(0.2)
            press_ctrl_c()
            await asyncio.Event().wait()
        return await super().get(key, prototype, byte_range)
signal.signal(signal.SIGINT, signal.default_int_handler)
fastchunk.zarr.enable()
array = zarr.open_array(Stalled(zarr.create_array({{}}, data=np.ones(10)).store))
try:
    {call}
except KeyboardInterrupt:
    print("leaving")
"""
    # As with zarr's own pipeline, asyncio mentions the tasks that were left.
    assert run_program(program, tmp_path, silent=False) == "leaving"


@without_sanitizers
def test_the_child_of_a_signal_handler_that_forks_gets_an_error(tmp_path):
    program = f"""{ENDLESS}
import signal
def fork(*_):
    if (child := os.fork()) != 0:
        print(os.waitpid(child, 0)[1], flush=True)
        os._exit(0)
    signal.alarm(20)
signal.signal(signal.SIGVTALRM, fork)
signal.setitimer(signal.ITIMER_VIRTUAL, 1.5)
try:
    endless(threads=2)
except RuntimeError as error:
    print(error, decodes_right(*workload()))
"""
    assert (
        run_program(program, tmp_path) == "a forked child cannot finish its parent's call True\n0"
    )
