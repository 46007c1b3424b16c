"""The indexes of one array's shards, kept from call to call with the version of each shard."""

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._storage import kept
from fastchunk._storage.replies import Tagged

_BUDGET = 16 * 1024 * 1024
_COST_OF_ENTRY = 512  # for its name, its tag and Python's objects


class ShardIndexes:
    def __init__(self) -> None:
        self.of_files = _core.Cache(_BUDGET, is_default=True)  # The core checks their versions.
        self.fetched: dict[bytes, Tagged] = {}  # by the name of the shard

    def keep(self, name: bytes, reply: Tagged) -> None:
        most = _BUDGET // (len(reply.data) + _COST_OF_ENTRY)
        if len(self.fetched) >= most:
            self.fetched.clear()
        if most:
            self.fetched[name] = reply


def shard_indexes_of(identity: bytes, encoding: Encoding) -> ShardIndexes:
    """Returns the array's cache of shard indexes.

    The shard layout is a part of the key, because another array may later be stored at that path.
    """
    return kept.get(ShardIndexes, (identity, encoding.shards), ShardIndexes)
