"""Plans a copy: its slabs, its threads, and whether it goes through scratch storage."""

import math
from typing import NamedTuple

from fastchunk import _core
from fastchunk._copy.slabs import best_slab, visits
from fastchunk._plan.boxes import divide_up, grown
from fastchunk._plan.encoding import Shape, count_of
from fastchunk._plan.sizes import bytes_in, in_words
from fastchunk._sources.adapt import checked_threads

_MIB = 2**20
# Costs are times, expressed as the number of bytes that LZ4 would decode in that time.
_COST_OF_CHUNK, _COST_OF_SLAB, _COST_OF_FILE = 64 * 1024, _MIB, 2 * _MIB
_COST_TO_WRITE_SCRATCH = 6  # for each byte, on a fast local disk
# Larger slabs than this are no faster, unless they save decoding some chunks twice.
_ENOUGH, _ENOUGH_PER_THREAD, _CHUNKS_PER_THREAD = 16 * _MIB, 4 * _MIB, 4
_LARGEST_SCRATCH_CHUNK = 4 * _MIB
_THREADS_THAT_WAIT = 30
# A slab is read and written in steps. They are small enough for its progress to show, and for what
# is noted about each chunk to take little memory, but have several chunks for each thread.
_USUAL_STEP, _FEWEST_CHUNKS_PER_STEP, _MOST_CHUNKS_PER_STEP = 128 * _MIB, 256, 4096


class Chunking(NamedTuple):
    """What the planner needs to know about a source or a target."""

    chunk: Shape  # what is decoded or encoded at once
    unit: Shape  # what is stored at once: a shard, if there are any, or else a chunk
    element_size: int
    cost: int = 1  # of decoding one byte, and 0 for an array in memory
    copies: int = 0  # the extra copies of a slab that it may hold while reading or writing
    file: Shape | None = None  # the shape of one file, if it is joined from several

    @property
    def chunk_size(self) -> int:
        return math.prod(self.chunk) * self.element_size


class Budget(NamedTuple):
    memory: int
    threads: int | None = None

    @classmethod
    def of(cls, memory: float | str | None, threads: int | None) -> "Budget":
        usual = _core.usable_memory() // 4
        return cls(
            usual if memory is None else bytes_in("memory", memory), checked_threads(threads)
        )

    @property
    def for_indexes(self) -> int:
        return self.memory // 16

    @property
    def for_values(self) -> int:
        """The bytes available for values. The rest is for indexes and the libraries' own needs."""
        return self.memory - self.for_indexes - min(self.memory // 8, 32 * _MIB)


class Pass(NamedTuple):
    slab: Shape
    movers: int  # slabs in flight at once, so that one is stored while another is read
    threads: int | None  # for each mover
    reads: float  # how many times each source chunk is decoded, on average
    memory: int
    cost: float
    read_step: Shape
    write_step: Shape


class Plan(NamedTuple):
    passes: tuple[Pass, ...]
    scratch_chunk: Shape | None = None  # if there are two passes
    scratch_size: int = 0


def plan_copy(
    shape: Shape, source: Chunking, target: Chunking, budget: Budget, may_use_scratch: bool
) -> Plan:
    """Returns the cheaper plan: one direct pass or, if allowed, two through scratch storage.

    Raises ValueError if the budget cannot hold one thread's buffers and the smallest slab, which is
    one chunk or shard of the target.
    """
    _require_room(shape, source, target, budget)
    direct = _plan_pass(shape, source, target, budget)
    if direct.reads < 1.5 or not may_use_scratch:
        return Plan((direct,))
    # Choose a scratch chunk shape that suits both passes. It must fit in a slab of whole source
    # chunks, and also in a slab of whole target chunks (or shards, if the target has them).
    most = math.prod(direct.slab)
    chunk = list(map(min, direct.slab, best_slab(shape, source.chunk, target.unit, most, 1)))
    largest = min(_LARGEST_SCRATCH_CHUNK, budget.for_values // 32)
    while math.prod(chunk) > max(largest // source.element_size, 1):
        axis = max(range(len(chunk)), key=lambda n: (chunk[n] / source.chunk[n], chunk[n] % 2 == 0))
        axis = axis if chunk[axis] > 1 else chunk.index(max(chunk))
        chunk[axis] = divide_up(chunk[axis], 2)
    scratch = Chunking(tuple(chunk), tuple(chunk), source.element_size)
    passes = _plan_pass(shape, source, scratch, budget), _plan_pass(shape, scratch, target, budget)
    size = count_of(shape, scratch.chunk) * scratch.chunk_size
    writing = (size + count_of(shape, scratch.chunk) * _COST_OF_CHUNK) * _COST_TO_WRITE_SCRATCH
    fits = all(one.memory <= budget.for_values for one in passes)
    if fits and writing + sum(one.cost for one in passes) < direct.cost:
        return Plan(passes, scratch.chunk, size)
    return Plan((direct,))


def _for_thread(source: Chunking, target: Chunking) -> int:
    """Returns the bytes of buffers that one thread needs.

    To read, it holds a stored and a decoded chunk. To write, it holds a plain, a shuffled and an
    encoded chunk.
    """
    return max(2 * source.chunk_size, 3 * target.chunk_size)


def _for_element(source: Chunking, target: Chunking) -> int:
    return source.element_size * (1 + source.copies) + target.element_size * target.copies


def _least(shape: Shape, source: Chunking, target: Chunking) -> int:
    return math.prod(map(min, shape, target.unit)) * _for_element(source, target)


def least_room(shape: Shape, source: Chunking, target: Chunking) -> int:
    """Returns the bytes that one thread needs to move the smallest slab."""
    return _least(shape, source, target) + _for_thread(source, target)


def _require_room(shape: Shape, source: Chunking, target: Chunking, budget: Budget) -> None:
    needed = least_room(shape, source, target)
    if needed <= budget.for_values:
        return
    least = needed
    while (lacking := needed - Budget(least).for_values) > 0:
        least += lacking
    kind = "chunk" if target.unit == target.chunk else "shard"
    raise ValueError(
        f"memory is {in_words(budget.memory)}, but source chunks of {source.chunk} and a target "
        f"{kind} of {target.unit} need at least {in_words(least)} ({least} bytes)"
    )


def _plan_pass(shape: Shape, source: Chunking, target: Chunking, budget: Budget) -> Pass:
    one = _plan_movers(shape, source, target, budget, 1)
    two = _plan_movers(shape, source, target, budget, 2)
    is_possible = two.memory <= budget.for_values and count_of(shape, two.slab) > 3
    return two if is_possible and two.movers == 2 and two.cost < 1.1 * one.cost else one


def _plan_movers(
    shape: Shape, source: Chunking, target: Chunking, budget: Budget, movers: int
) -> Pass:
    cores = budget.threads or _core.describe()["threads"]
    each = _for_thread(source, target) + min(_MIB, budget.memory // 64)
    spare = min(budget.for_values // 3, budget.for_values - movers * _least(shape, source, target))
    count = max(min(spare // each, cores), 1)
    movers = min(movers, count)
    threads: int | None = count // movers
    if budget.threads is None and spare // each >= cores + _THREADS_THAT_WAIT:
        count, threads = cores + _THREADS_THAT_WAIT, None
    elif budget.threads is None and spare // each > cores:
        count, threads = cores + 1, cores  # The pool shares the cores out between the movers.
    for_threads = count * each if count > 1 else _for_thread(source, target)

    most = (budget.for_values - for_threads) // movers // _for_element(source, target)
    largest_chunk = max(source.chunk_size, target.chunk_size)
    enough = max(_ENOUGH, cores * max(_ENOUGH_PER_THREAD, _CHUNKS_PER_THREAD * largest_chunk))
    slab = best_slab(shape, target.unit, source.chunk, most, enough // source.element_size)
    decoded = visits(shape, slab, source.chunk)
    cost = decoded * (source.chunk_size * source.cost + _COST_OF_CHUNK)
    cost += count_of(shape, slab) * _COST_OF_SLAB
    cost += visits(shape, slab, source.file) * _COST_OF_FILE if source.file else 0
    memory = movers * math.prod(slab) * _for_element(source, target) + for_threads
    reads = decoded / count_of(shape, source.chunk)
    return Pass(
        slab, movers, threads, reads, memory, cost, _step(slab, source), _step(slab, target)
    )


def _step(slab: Shape, side: Chunking) -> Shape:
    usual, unit = _USUAL_STEP // side.element_size, math.prod(side.unit)
    if side.cost == 0:
        return grown(None, slab, usual)
    most = min(max(usual, _FEWEST_CHUNKS_PER_STEP * unit), _MOST_CHUNKS_PER_STEP * unit)
    # NumPy may need several temporary arrays to work out values.
    return grown(side.unit, slab, min(most, math.prod(slab) // 4) if side.copies > 1 else most)
