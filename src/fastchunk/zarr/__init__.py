"""fastchunk inside zarr-python 3: after `enable()`, arrays read and write with it."""

import pkgutil
import re
from contextlib import AbstractContextManager
from typing import Any, cast

from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.forks import required

_zarr = required("zarr", "zarr")
_ADVICE = f"fastchunk needs zarr 3.1.6 or later, not {_zarr.__version__}"
if _zarr.__version__.startswith("2."):
    raise ImportError(f"{_ADVICE}; use fastchunk.numcodecs.register()")

_is_too_old = False
try:
    from fastchunk.zarr._codecs import BloscCodec, LZ4Codec
    from fastchunk.zarr._pipeline import Pipeline
except Exception as error:
    # zarr imports every installed pipeline in order to open any array, so this must never fail.
    _obstacle = NotNative(str(error))
    _is_too_old = bool(re.match(r"3\.(0|1\.[0-5])\b", _zarr.__version__))

    def _default_pipeline() -> Any:
        fall_back(lambda: "every array", _obstacle)
        return pkgutil.resolve_name(_zarr.config.defaults[0]["codec_pipeline"]["path"])

    class Pipeline:  # type: ignore[no-redef]
        """A stand-in that makes zarr's default pipeline, where ours cannot be imported."""

        @staticmethod
        def from_codecs(*arguments: Any, **options: Any) -> Any:
            return _default_pipeline().from_codecs(*arguments, **options)

        @staticmethod
        def from_array_metadata_and_store(*arguments: Any, **options: Any) -> Any:
            return _default_pipeline().from_array_metadata_and_store(*arguments, **options)

    def _refuse(*_: Any, **__: Any) -> Any:
        raise ImportError(_ADVICE)

    if "BloscCodec" not in globals():
        BloscCodec = LZ4Codec = _refuse  # type: ignore[assignment,misc]

required("zarr.registry", "zarr").register_pipeline(Pipeline)

__all__ = ["BloscCodec", "LZ4Codec", "Pipeline", "enable"]


def enable() -> AbstractContextManager[Any]:
    """Selects the pipeline for arrays opened from now on, or, under `with`, within that block."""
    if _is_too_old:
        raise ImportError(_ADVICE)
    selected = _zarr.config.set({"codec_pipeline.path": "fastchunk.zarr.Pipeline"})
    return cast(AbstractContextManager[Any], selected)
