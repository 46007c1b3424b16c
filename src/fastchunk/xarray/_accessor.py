"""The `.fastchunk` accessor. Put it before one of xarray's verbs."""

from typing import Any

from fastchunk._storage.forks import imported


class _Verbs:
    """Each verb takes xarray's arguments, and also `progress` and `client`."""

    def __init__(
        self, data: Any, step: tuple[str, tuple[Any, ...], dict[str, Any]] | None = None
    ) -> None:
        self._data, self._step = data, step

    def sum(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("sum", dim, options)

    def mean(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("mean", dim, options)

    def min(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("min", dim, options)

    def max(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("max", dim, options)

    def std(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("std", dim, options)

    def var(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("var", dim, options)

    def count(self, dim: Any = None, **options: Any) -> Any:
        return self._reduced("count", dim, options)

    def __getattr__(self, name: str) -> Any:
        """Any other verb, such as `median`, is xarray's own."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._plain(), name)

    def __iter__(self) -> Any:
        return iter(self._plain())

    def __sub__(self, other: Any) -> Any:
        """Anomalies are `groups - groups.mean()`."""
        return self._plain() - other

    def __truediv__(self, other: Any) -> Any:
        return self._plain() / other

    def _plain(self) -> Any:
        return imported("fastchunk.xarray._rehearsal").stepped(self._data, self._step)

    def _reduced(self, how: str, dim: Any, options: dict[str, Any]) -> Any:
        # xarray imports every engine, so this waits until it is needed.
        reductions = imported("fastchunk.xarray._reductions")
        return reductions.reduced(self._data, self._step, how, dim, options)


class Accessor(_Verbs):
    """Reduces a variable that the engine has opened without loading it. Otherwise xarray does."""

    def groupby(self, *arguments: Any, **options: Any) -> _Verbs:
        return _Verbs(self._data, ("groupby", arguments, options))

    def groupby_bins(self, *arguments: Any, **options: Any) -> _Verbs:
        return _Verbs(self._data, ("groupby_bins", arguments, options))

    def resample(self, *arguments: Any, **options: Any) -> _Verbs:
        return _Verbs(self._data, ("resample", arguments, options))

    def weighted(self, weights: Any) -> _Verbs:
        return _Verbs(self._data, ("weighted", (weights,), {}))
