"""Signal handlers run between any two chunks of a write, and no lock is held meanwhile."""

import pytest
from support.programs import run_program

# One of these chunks takes gzip far longer than the core leaves between two looks for signals. The
# timer counts CPU time, so its signal arrives during every chunk, however busy the machine is.
SLOW_CHUNKS = """
import pathlib, signal
import numpy as np, zarr, fastchunk

signal.alarm(100)
values = np.random.default_rng(0).integers(1, 3, (4, 2**21), "u1")

def create(shards):
    gzip = zarr.codecs.GzipCodec(level=9)
    options = {"chunks": (1, 2**21), "shards": shards, "compressors": gzip}
    array = zarr.create_array("a", shape=values.shape, dtype="u1", **options)
    fastchunk.write(array, 0, strict=True)
    return array

def write_with(handler, array, interval):
    signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.04, interval)
    try:
        fastchunk.write(array, values[:, 1:], np.s_[:, 1:], threads=1, strict=True)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
"""


@pytest.mark.parametrize(("shards", "files"), [(None, 3), ((4, 2**21), 0)])
def test_ctrl_c_is_seen_after_the_current_chunk(tmp_path, shards, files):
    program = f"""
        calls = []

        def interrupt_the_third_time(*_):
            calls.append(None)
            if len(calls) == 3:
                raise KeyboardInterrupt

        try:
            write_with(interrupt_the_third_time, create({shards}), 0.04)
        except KeyboardInterrupt:
            print(sum(path.is_file() for path in pathlib.Path("a").glob("c/**/*")))
    """
    assert run_program(program, tmp_path, prelude=SLOW_CHUNKS) == str(files)


def test_a_handler_changes_an_inner_chunk_that_has_been_encoded(tmp_path):
    program = """
        array = create((4, 2**21))
        write_with(lambda *_: fastchunk.write(array, 9, np.s_[0, 0], strict=True), array, 0)
        values[:, 0] = [9, 0, 0, 0]
        print((array[...] == values).all())
    """
    assert run_program(program, tmp_path, prelude=SLOW_CHUNKS) == "True"
