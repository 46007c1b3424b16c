"""fastchunk inside zarr-python 3: after `enable()`, arrays read and write with it."""

from typing import Any

from fastchunk._storage.forks import required

_ZARR_VERSION = required("zarr", "zarr").__version__

try:
    from fastchunk.zarr._codecs import BloscCodec, LZ4Codec
    from fastchunk.zarr._pipeline import Pipeline, enable
except ImportError as error:
    _ADVICE = f"fastchunk needs zarr 3.1.6 or later, not {_ZARR_VERSION}"
    if _ZARR_VERSION.startswith("2."):
        raise ImportError(f"{_ADVICE}; use fastchunk.numcodecs.register()") from error

    # zarr imports every installed pipeline in order to open any array, so that must not fail.
    def _refuse(*_: Any, **__: Any) -> Any:
        raise ImportError(_ADVICE)

    class Pipeline:  # type: ignore[no-redef]
        from_codecs = from_array_metadata_and_store = _refuse

    enable = BloscCodec = LZ4Codec = _refuse  # type: ignore[assignment,misc]

__all__ = ["BloscCodec", "LZ4Codec", "Pipeline", "enable"]
