"""Translates numcodecs' element-wise filters into conversions with bit-identical results."""

from collections.abc import Sequence

import numpy as np

from fastchunk._plan.codecs import Config
from fastchunk._plan.conversion import Conversion, DType
from fastchunk._plan.errors import NotNative

FILTERS = frozenset(("astype", "bitround", "delta", "fixedscaleoffset", "quantize"))


def split_filters(configs: Sequence[Config]) -> tuple[Sequence[Config], Sequence[Config]]:
    """Splits the list into the element-wise filters, and the byte codecs that follow them."""
    count = sum(config["id"] in FILTERS for config in configs)
    for config in configs[count:]:
        if config["id"] in FILTERS:
            raise NotNative(f"the filter {config['id']!r} comes after another codec")
    return configs[:count], configs[count:]


def dtypes_of(config: Config) -> tuple[DType, DType]:
    """Returns the dtype that a filter stores, and the one that it decodes to."""
    if config["id"] == "astype":
        return np.dtype(config["encode_dtype"]), np.dtype(config["decode_dtype"])
    return np.dtype(config.get("astype") or config["dtype"]), np.dtype(config["dtype"])


def undoing(filters: Sequence[Config], dtype: DType) -> Conversion:
    """Returns the conversion from stored elements to `dtype`. `filters` are in encoding order."""
    active = [config for config in filters if config["id"] != "bitround"]  # decoding is a no-op
    conversion = Conversion(dtypes_of(active[-1])[0] if active else dtype)
    for config in reversed(active):
        stored, decoded = dtypes_of(config)
        conversion = conversion.view(stored)
        if config["id"] == "delta":
            conversion = conversion.astype(np.result_type(stored, decoded)).summed()
        elif config["id"] == "fixedscaleoffset":
            conversion = conversion.calculated("divide", config["scale"])
            conversion = conversion.calculated("add", config["offset"])
        conversion = conversion.astype(decoded)
    if conversion.operations and dtype.itemsize > 8:
        raise NotNative(f"elements of {dtype} are filtered")
    return conversion.view(dtype)
