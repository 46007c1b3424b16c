"""A program in which processes or threads write different rows of one chunk or shard."""

import textwrap

from support.programs import run_program

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time, warnings
import numcodecs, numpy as np, obstore, zarr, fastchunk
from zarr.storage import FsspecStore, LocalStore, ObjectStore, WrapperStore

warnings.simplefilter("ignore")
LAYOUTS = {
    "chunk": {},
    "shard": {"chunks": (4, 500), "shards": (96, 500)},
    "left to zarr": {"zarr_format": 2, "compressors": numcodecs.BZ2()},
    "shard left to zarr": {
        "chunks": (4, 500), "shards": (96, 500), "compressors": zarr.codecs.numcodecs.BZ2()
    },
}

class Subclass(LocalStore):
    pass

class OwnIndexing(zarr.Array):
    def __setitem__(self, key, values):
        super().__setitem__(key, values)

class Dying(LocalStore):
    has_child = False

    async def set(self, key, value):
        if self.has_child and os.fork() == 0:
            while not os.path.exists("ended"):
                time.sleep(0.05)
            os._exit(0)
        os.kill(os.getpid(), 9)

def die_in_a_write(has_child):
    Dying.has_child = has_child
    fastchunk.write(zarr.open_array(Dying("a")), 2, 0)

def opened(route, place):
    store = {
        "subclass": lambda: Subclass(place),
        "wrapped": lambda: WrapperStore(LocalStore(place)),
        "fsspec": lambda: FsspecStore.from_url(place if "://" in place else f"file://{place}"),
        "obstore": lambda: ObjectStore(obstore.store.from_url(place)),
    }.get(route, lambda: place)()
    if route == "pipeline":
        with fastchunk.zarr.enable():
            return zarr.open_array(store)
    array = zarr.open_array(store)
    return OwnIndexing(array.async_array) if route == "own indexing" else array

def write_rows(route, place, rows, start):
    array = opened(route, place)
    start.wait(60)
    for row in rows:
        if route == "pipeline":
            array[row] = row + 1
        else:
            fastchunk.write(array, row + 1, row)

def lost_rows(place, layout, routes, rows=96, worker=multiprocessing.Process):
    options = {"shape": (96, 500), "chunks": (96, 500), "dtype": "i4"} | LAYOUTS[layout]
    array = zarr.create_array(place, overwrite=True, **options)
    start = multiprocessing.Barrier(len(routes))
    writers = [
        worker(target=write_rows, args=(route, place, range(nth, rows, len(routes)), start))
        for nth, route in enumerate(routes)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    return int((array[:rows, -1] != np.arange(1, rows + 1)).sum())
"""


def run_writers(code, folder, *arguments, **options):
    """A writer that is spawned imports the program, and must not run it."""
    guarded = 'if __name__ == "__main__":\n' + textwrap.indent(textwrap.dedent(code), "    ")
    return run_program(guarded, folder, *arguments, prelude=PRELUDE, **options)
