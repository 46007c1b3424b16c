"""Cuts a job into batches, so that the I/O of one overlaps the decoding or encoding of another."""

from fastchunk import _core

# Batches are sized to make Python's overhead negligible, and to give each thread several chunks.
_LEAST_BATCH, _BYTES_PER_THREAD, _MOST_PER_THREAD = 8 * 2**20, 2**20, 1024
# A batch is larger than this only to give each thread one chunk.
LARGEST_BATCH = 256 * 2**20


def batch_lengths(count: int, chunk_size: int, threads: int | None) -> list[int]:
    """Returns the number of chunks in each batch.

    The first batches are short, because nothing can be decoded until the first has been fetched.
    """
    if count * chunk_size <= _LEAST_BATCH // 4 or count <= 2:
        return [count]
    threads = threads or _core.describe()["threads"]
    wanted = max(max(_LEAST_BATCH // threads, _BYTES_PER_THREAD) // chunk_size, 2)
    full = min(wanted, _MOST_PER_THREAD, LARGEST_BATCH // threads // chunk_size)
    lengths: list[int] = []
    while count:
        lengths.append(min(max(full >> max(2 - len(lengths), 0), 1) * threads, count))
        count -= lengths[-1]
    return lengths
