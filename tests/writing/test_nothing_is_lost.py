"""After a kill, a full disk, a failing store or a race, every chunk is whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from support.pipeline import piped
from support.programs import on_linux, run_program, without_sanitizers
from zarr.storage import LocalStore, MemoryStore, WrapperStore

import fastchunk


def test_a_writer_that_is_killed_again_and_again(tmp_path):
    program = """
        import multiprocessing, random, zarr
        noise = np.random.default_rng(0).integers(0, 1000, (4, 20_000))

        def write_for_ever(array, first, tell):
            for version in range(first, 2**40):
                fastchunk.write(array, noise + version, strict=True)
                tell.send(None)

        if __name__ == "__main__":
            random.seed(0)
            arrays = [
                zarr.create_array(name, data=noise, chunks=(1, 10_000), shards=shards)
                for name, shards in (("chunks", None), ("shards", (1, 20_000)))
            ]
            start, least = ("fork", 200) if hasattr(os, "fork") else ("spawn", 8)
            context, mixed = multiprocessing.get_context(start), 0
            for kill in range(200):
                array, (ready, tell) = arrays[kill % 2], context.Pipe()
                child = context.Process(target=write_for_ever, args=(array, 1000 * kill + 1, tell))
                child.start(), ready.recv()
                time.sleep(random.random() * (0.004 if start == "fork" else 0.1))
                child.kill(), child.join()
                versions = (array[...] - noise).reshape(4 if array.shards else 8, -1)
                assert (versions == versions[:, :1]).all()
                mixed += len(np.unique(versions)) > 1
                if mixed and kill >= least:
                    break
            print(mixed > 0)
    """
    assert run_program(program, tmp_path) == "True"


@pytest.mark.parametrize("shards", [None, (2, 10_000)])
def test_a_full_disk(tmp_path, shards):
    program = f"""
        import pathlib, resource, signal, zarr
        values = np.ones((4, 10_000))
        array = zarr.create_array("a", data=values, chunks=(1, 10_000), shards={shards})
        files = sorted(pathlib.Path("a").rglob("*"))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        try:
            fastchunk.write(array, np.random.default_rng(0).random(array.shape), strict=True)
        except OSError as error:
            is_tidy = sorted(pathlib.Path("a").rglob("*")) == files
            print("chunk c/" in str(error), is_tidy, array[...].sum())
    """
    assert run_program(program, tmp_path) == "True True 40000.0"


@pytest.mark.parametrize(
    "write", [fastchunk.write, lambda array, values: piped(array).__setitem__(..., values)]
)
def test_a_store_that_fails(write):
    class Failing(WrapperStore):
        async def set(self, key, value):
            if key == "c/2":
                raise ConnectionError("no route")
            await super().set(key, value)

    plain = zarr.create_array(MemoryStore(), data=np.ones(8, "i4"), chunks=(2,))
    with pytest.raises(ConnectionError, match="c/2"):
        write(zarr.open_array(Failing(plain.store)), 2)
    assert plain[4:6].tolist() == [1, 1]
    assert (plain[::2] == plain[1::2]).all()


@pytest.mark.parametrize("is_local", [True, False])
def test_threads_that_write_different_parts_of_one_shard(tmp_path, is_local):
    store = LocalStore(tmp_path) if is_local else MemoryStore()
    options = {"shape": (64, 500), "chunks": (2, 500), "shards": (64, 500), "dtype": "i4"}
    made = zarr.create_array(store, name="a", **options)
    other = (
        zarr.open_array(tmp_path / "a")
        if is_local
        else zarr.open_array(WrapperStore(store), path="a")
    )
    arrays = piped(made), other

    def write(row):
        if row % 3:
            arrays[0][row] = row
        else:
            fastchunk.write(arrays[1], row, row, strict=True)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(64)))
    assert arrays[1][:, -1].tolist() == list(range(64))


@on_linux
@without_sanitizers
@pytest.mark.parametrize("shards", [None, (8, 2**17)])
def test_memory_does_not_grow_with_the_write(tmp_path, shards):
    program = f"""
        import zarr
        array = zarr.create_array("a", shape=(400, 2**17), chunks=(1, 2**17), shards={shards},
                                  dtype="f4", compressors=None)
        row = np.arange(2**17)
        before = status("VmHWM")
        fastchunk.write(array, row, threads=2, strict=True)
        print(status("VmHWM") - before < 40_000, (array[-1] == row).all())
    """
    assert run_program(program, tmp_path) == "True True"


@on_linux
@without_sanitizers
def test_changing_one_inner_chunk_does_not_load_its_shard(tmp_path):
    options = {"chunks": (1, 2**18), "shards": (128, 2**18), "compressors": None}
    array = zarr.create_array(tmp_path / "a", shape=(4 * 128, 2**18), dtype="u1", **options)
    array[...] = 1
    program = """
        import zarr
        array = zarr.open_array("a")
        fastchunk.read(array, 0)
        before = status("VmRSS")
        fastchunk.write(array, 2, np.s_[5::128], strict=True)
        print(status("VmHWM") - before < 16_000)
    """
    assert run_program(program, tmp_path) == "True"
    assert array[:, -1].tolist() == ([1] * 5 + [2] + [1] * 122) * 4
