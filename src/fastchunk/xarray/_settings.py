"""The engine's own keywords."""

from typing import Any, NamedTuple

from fastchunk._plan.sizes import bytes_in
from fastchunk._sources.adapt import checked_threads


class Settings(NamedTuple):
    threads: int | None = None
    strict: bool = False
    chunk_cache: int | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Settings":
        """Removes these keywords from `options`."""
        budget = options.pop("chunk_cache", None)
        return cls(
            checked_threads(options.pop("threads", None)),
            bool(options.pop("strict", False)),
            None if budget is None else bytes_in("chunk_cache", budget),
        )
