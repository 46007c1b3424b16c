"""Sums up a part for the planner."""

import math

from fastchunk._copy.plan import Chunking
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.part import Leaf, Part
from fastchunk._parts.reads import values_of
from fastchunk._plan.boxes import grown
from fastchunk._plan.encoding import contiguous_chunk

# When a leaf falls back to its library, decoding is assumed to be this many times slower than LZ4,
# and to make up to two extra copies of the values.
_COST_OF_LIBRARY, COPIES_OF_LIBRARY = 12, 2
_SIZE_OF_OBJECT, _SAMPLED_STRINGS = 128, 256


def chunking_of(part: Part) -> Chunking:
    """Returns the worst case over the leaves: the largest chunks and the slowest codec."""
    leaves = [share.leaf for share in part.all_shares()]
    size = element_size_of(part)
    if not leaves:
        return Chunking((1,) * len(part.shape), (1,) * len(part.shape), size)
    each = [_of_leaf(leaf, max(size, leaf.dtype.itemsize)) for leaf in leaves]
    largest = max((leaf.shape for leaf in leaves), key=math.prod)
    return max(each, key=lambda chunking: chunking.chunk_size)._replace(
        element_size=max(chunking.element_size for chunking in each),
        cost=max(chunking.cost for chunking in each),
        copies=max(chunking.copies for chunking in each),
        file=largest if len(leaves) > 1 else None,
    )


def element_size_of(part: Part) -> int:
    """The size of strings of varying length is estimated from the first few."""
    if part.dtype.kind != "T" or not math.prod(part.shape):
        return _SIZE_OF_OBJECT if part.dtype.hasobject else max(part.dtype.itemsize, 1)
    sample = values_of(part, tuple(map(slice, grown(None, part.shape, _SAMPLED_STRINGS))))
    return _SIZE_OF_OBJECT + sum(map(len, sample.flat)) // sample.size


def _of_leaf(leaf: Leaf, size: int) -> Chunking:
    if isinstance(leaf, MemoryPart):
        return Chunking(element := (1,) * len(leaf.shape), element, size, cost=0)
    chunk = leaf.chunks or contiguous_chunk(leaf.shape, size)
    if (encoding := leaf.encoding()) is None:
        return Chunking(chunk, chunk, size, _COST_OF_LIBRARY, COPIES_OF_LIBRARY)
    copies = 0 if leaf.is_in_local_files else 1
    return Chunking(chunk, chunk, size, encoding.core.decoding_cost, copies)
