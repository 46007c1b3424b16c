"""Caches what is known about a dataset. The facts hold no handle, so all handles can share them."""

from h5py import h5d, h5g, h5p

from fastchunk import _core
from fastchunk._plan.conversion import DType
from fastchunk._sources.hdf5.chunks import StoredChunks
from fastchunk._sources.hdf5.index import has_been_written
from fastchunk._sources.hdf5.known_parts import KnownParts
from fastchunk._sources.hdf5.routing import Routing
from fastchunk._storage.identity import ByIdentity


class Facts:
    def __init__(self, dataset: h5d.DatasetID, identity: tuple[object, object]) -> None:
        self.identity = identity
        self.file_number = identity[0]
        self.dtype: DType = dataset.dtype
        properties = dataset.get_create_plist()
        self.routing = Routing(dataset, properties, self.dtype.itemsize)
        self.stored: StoredChunks | None = None
        self.small_cache: _core.Cache | None = None
        self.known_parts = KnownParts()
        self.are_filters_set_up = False
        self.sound_chunks: set[tuple[int, ...]] = set()  # those that were found to be undamaged
        routing = self.routing
        # This is true if HDF5 might merge new values into what a plugin makes of a damaged chunk.
        self.may_hide_damage = (
            routing.is_writable and routing.needs_plugin and has_been_written(dataset)
        )
        # In a writable file, the facts of a dataset without chunks are never reused, because its
        # encoding also depends on its shape.
        self._made_as: tuple[h5p.PropDCID, bytes] | None = None
        if self.routing.is_writable and self.routing.chunks:
            self._made_as = properties, dataset.get_type().encode()

    def still_hold_for(self, dataset: h5d.DatasetID) -> bool:
        """True if these facts still describe the dataset at this address.

        In a writable file, a new dataset may have taken the address of a deleted one.
        """
        if not self.routing.is_writable:
            return True
        if self._made_as is None:
            return False
        properties, stored_type = self._made_as
        return bool(
            properties.equal(dataset.get_create_plist())
            and stored_type == dataset.get_type().encode()
        )


_known: ByIdentity[Facts] = ByIdentity(newest=8)


def facts_of(
    dataset: h5d.DatasetID, *, linger: bool = True, may_be_outdated: bool = False
) -> Facts:
    """Returns the dataset's facts, from the cache if they are there and still valid.

    With `linger`, newly cached facts outlive their handles for a while, so that later handles can
    reuse them.
    """
    # The file number and the address identify a dataset. HDF5 never reuses a file number, and gives
    # the same one to a file that is open twice.
    status = h5g.get_objinfo(dataset)
    facts = _known.find(identity := (status.fileno, status.objno))
    if facts is None or not (may_be_outdated or facts.still_hold_for(dataset)):
        facts = Facts(dataset, identity)
        _known.put(identity, facts, linger=linger)
    return facts
