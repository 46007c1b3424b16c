"""Zarr on a server that is busy, or whose shards are replaced."""

import shutil
import time

import numpy as np
import pytest
import zarr
from support.arrays import assert_same
from support.pipeline import readers
from support.programs import run_program, without_sanitizers

import fastchunk

VALUES = np.random.default_rng(0).integers(1, 99, (64, 100), "i4")


@readers
@pytest.mark.parametrize("sends_tags", [True, False])
def test_a_shard_that_is_replaced_between_its_index_and_its_chunk(
    tmp_path, server, remote, read, sends_tags
):
    new = VALUES + 100
    new[0] = 0  # This chunk is then absent, which moves the others.
    for name, values in {"": VALUES, "new": new}.items():
        options = {"chunks": (1, 100), "shards": (64, 100), "compressors": None}
        zarr.create_array(tmp_path / name, data=values, **options)

    def replace(path, span):
        if path.startswith("/c/") and not span.startswith("bytes=-"):
            shutil.copy(tmp_path / "new/c/0/0", tmp_path / "c/0/0")

    server.before_reply, server.sends_tags = replace, sends_tags
    assert_same(read(zarr.open_array(remote, mode="r"), 5), new[5])


@readers
@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_takes_only_four_requests_at_once(tmp_path, server, remote, read, status):
    zarr.create_array(tmp_path, data=VALUES, chunks=(1, 100))
    array = zarr.open_array(remote, mode="r")
    server.most_at_once, server.status_of_busy = 4, status
    server.before_reply = lambda *_: time.sleep(0.01)
    assert_same(read(array), VALUES)
    assert len(server.requests) < 2 * len(VALUES)


def test_the_pause_that_a_server_names_is_kept(tmp_path, server):
    zarr.create_array(tmp_path, data=VALUES)
    array, times = zarr.open_array(server.url, mode="r"), []

    def be_busy_once(*_):
        times.append(time.monotonic())
        server.most_at_once = 9

    server.most_at_once, server.retry_after, server.before_reply = 0, 1, be_busy_once
    assert_same(fastchunk.read(array), VALUES)
    assert times[1] - times[0] >= 1


@without_sanitizers
def test_a_forked_child_that_is_given_obstore_gets_an_error(tmp_path, server):
    zarr.create_array(tmp_path, data=VALUES)
    program = """
        import obstore, signal, zarr
        store = obstore.store.HTTPStore(sys.argv[1], client_options={"allow_http": True})
        array = zarr.open_array(zarr.storage.ObjectStore(store, read_only=True), mode="r")
        by_url = fastchunk.open(sys.argv[1])
        if (child := os.fork()) == 0:
            signal.alarm(20)
            try:
                print(by_url[...].sum(), flush=True)
                fastchunk.read(array)
            except OSError as error:
                print("forked child" in str(error), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    assert run_program(program, tmp_path, server.url).split() == [str(VALUES.sum()), "True"]


def test_the_shape_of_an_opened_array_is_the_present_one(tmp_path, server):
    stored = zarr.create_array(tmp_path, data=np.arange(8), chunks=(4,))
    array = fastchunk.open(server.url)
    stored.append(np.arange(2))
    assert (len(array), array.shape) == (10, (10,))
