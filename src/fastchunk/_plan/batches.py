"""Cuts a job into batches, so that one thread can fetch or store some while others work on more."""

from fastchunk import _core

# A batch of this size takes far longer than its Python does, and gives each thread several chunks.
_LEAST_BATCH, _BYTES_PER_THREAD, _MOST_PER_THREAD = 8 * 2**20, 2**20, 1024
# A batch is larger than this only to give each thread one chunk.
LARGEST_BATCH = 256 * 2**20


def batch_lengths(count: int, chunk_size: int, threads: int | None) -> list[int]:
    """Returns the chunks in each batch. The first batches are short, because no decoding overlaps
    with the fetching of the first one.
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
