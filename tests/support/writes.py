"""Random values for a selection, and NumPy's way of assigning them."""

import numpy as np
from hypothesis import strategies as st

from support.arrays import orthogonal, sample


@st.composite
def values_for(draw, model, selection, may_broadcast=True):
    shape = orthogonal(model, selection).shape
    form = draw(st.sampled_from(["C", "F", "strided", "scalar", "zeros", "broadcast", "u1"]))
    if form in ("scalar", "zeros"):
        return np.full(() if form == "scalar" else shape, form == "scalar", model.dtype)
    if form == "broadcast" and may_broadcast:
        shape = tuple(draw(st.sampled_from([n, 1])) for n in shape)[draw(st.integers(0, 1)) :]
    seed = draw(st.integers(0, 99))
    values = sample(shape, "u1" if form == "u1" else model.dtype, seed)
    if values.dtype.kind in "fc":  # NaNs are tested on their own
        values = np.nan_to_num(values)
    if form == "strided" and shape:
        return np.repeat(values[::-1], 2, axis=-1)[..., ::2][::-1]
    return np.array(values, order="F" if form == "F" else "C")


def assign(model, selection, values):
    """Returns how many elements were selected."""
    places = orthogonal(np.arange(model.size).reshape(model.shape), selection)
    model.reshape(-1)[places.ravel()] = np.broadcast_to(values, places.shape).ravel()
    return places.size
