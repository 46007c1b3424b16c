"""Arrays that are opened by URL, from servers of many habits."""

import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample

import fastchunk

VALUES = sample((64, 96), "u2", 3) | 1
INDEX = f"bytes=-{64 * 16 + 4}"


def create(folder, **options):
    return zarr.create_array(folder, data=VALUES, chunks=(8, 12), **options)


def indexes_fetched(server):
    return server.requests.count(("/c/0/0", INDEX))


@pytest.mark.parametrize(("sends_tags", "fetches"), [(True, 1), (False, 2 * 5)])
def test_a_shards_index_is_kept_if_it_has_a_version(tmp_path, server, sends_tags, fetches):
    create(tmp_path, shards=VALUES.shape)
    server.sends_tags = sends_tags
    array = fastchunk.open(server.url, strict=True)
    for row in range(0, 40, 8):
        assert_same(array[row : row + 4, :9], VALUES[row : row + 4, :9])
    assert indexes_fetched(server) == fetches


def test_a_kept_index_is_not_used_for_another_version(tmp_path, server):
    local = create(tmp_path, shards=VALUES.shape, compressors=None)
    array = fastchunk.open(server.url, strict=True)
    patch = np.s_[56:, 84:]
    assert_same(array[patch], VALUES[patch])
    # In turn, the patch's chunk moves, lies before the old offset, goes, returns, and goes again.
    for selection, value in [
        (np.s_[:8, :12], 0),
        (np.s_[:48], 0),
        (patch, 0),
        (patch, 5),
        (..., 0),
    ]:
        local[selection] = value
        assert_same(array[patch], local[patch])


def test_a_failing_server_is_an_error_even_with_a_kept_index(tmp_path, server):
    create(tmp_path, shards=VALUES.shape)
    array = fastchunk.open(server.url, strict=True)
    array[0, 0]
    server.statuses["/c/0/0"] = 403
    with pytest.raises(Exception, match="403"):
        array[0, 0]


@pytest.mark.parametrize("habit", ["gzips", "omits_length", "omits_total"])
@pytest.mark.parametrize("layout", [{"compressors": None}, {"shards": (32, 48)}], ids=str)
def test_chunks_from_a_server_that_obstore_cannot_follow(tmp_path, server, habit, layout):
    create(tmp_path, **layout)
    setattr(server, habit, True)
    theirs = zarr.open_array(server.url, mode="r")
    for selection in (np.s_[:32], np.s_[3:6, 5:20]):
        assert_same(fastchunk.read(server.url, selection, strict=True), theirs[selection])
