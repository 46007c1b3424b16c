"""Conversions: what happens to an element between its stored bytes and its final place."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.errors import NotNative

DType = np.dtype[Any]

_NUMBERS = frozenset(("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
_POWERS_OF_TWO = frozenset(2.0**n for n in range(-64, 65))
_UFUNCS = {"add": np.add, "multiply": np.multiply, "divide": np.true_divide}


class Arithmetic(NamedTuple):
    kind: str
    takes: str
    gives: str
    first: int = 0  # the bits of an operand
    second: int = 0
    scale: int = 0
    offset: int = 0


class Reordering(NamedTuple):
    places: tuple[int, ...]  # a permutation of the bytes of an element


class Conversion(NamedTuple):
    """Operations that are applied in turn. Each method adds some, or raises NotNative."""

    dtype: DType  # of the result
    operations: tuple[Arithmetic | Reordering, ...] = ()

    def astype(self, dtype: DType) -> "Conversion":
        """Converts as NumPy does."""
        if differ_in_byte_order_at_most(self.dtype, dtype):
            return self._reordered(dtype)
        numbers = self._native()
        if numbers.dtype.kind == "b":  # any byte but 0 is true
            numbers = numbers.view(np.dtype("u1"))._cast("b1").view(np.dtype("u1"))
        if numbers.dtype == "f2" or (_name(dtype) == "f2" and numbers.dtype.kind != "f"):
            numbers = numbers._cast("f4")
        return numbers._cast(_name(dtype))._reordered(dtype)

    def saturated(self, dtype: DType) -> "Conversion":
        """Converts as HDF5 does: a value that is out of range becomes the nearest one in range."""
        given = self.dtype
        if differ_in_byte_order_at_most(given, dtype) or not are_real(given, dtype):
            return self.astype(dtype)
        if given.kind != "f" and dtype.kind != "f":
            if given.itemsize == dtype.itemsize and given.isnative != dtype.isnative:
                raise NotNative("HDF5 may merely swap these bytes")
            ours, theirs = np.iinfo(given), np.iinfo(dtype)
            bounds = max(ours.min, theirs.min), min(ours.max, theirs.max)
            fits = bounds == (ours.min, ours.max)
            return (self if fits else self._native()._then("clamp", *bounds)).astype(dtype)
        if dtype.kind == "f" and dtype.itemsize > given.itemsize and given.kind != "f":
            return self.astype(dtype)  # exact
        if given == "f2" and dtype.kind == "f" and dtype.isnative:
            return self.astype(dtype)  # exact
        if not (given.isnative and dtype.isnative) or "f2" in (_name(given), _name(dtype)):
            raise NotNative("HDF5 has its own rounding for these types")
        return self._cast(_name(dtype), "saturate" if given.kind == "f" else "cast")

    def view(self, dtype: DType) -> "Conversion":
        if dtype.itemsize != self.dtype.itemsize:
            raise NotNative(f"elements of {self.dtype} are taken for {dtype}")
        return self._replace(dtype=dtype)

    def calculated(self, kind: str, operand: Any) -> "Conversion":
        """Adds, multiplies or divides, in the dtype that NumPy would choose."""
        if np.ndim(operand) != 0:
            raise NotNative("an operand is an array")
        dtype = _UFUNCS[kind](np.empty(0, self.dtype), operand).dtype
        if dtype not in ("f4", "f8"):
            raise NotNative(f"the arithmetic is in {dtype}")
        # Multiplying by the reciprocal of a power of two gives the same bits, and is much faster.
        if kind == "divide" and abs(operand) in _POWERS_OF_TWO:
            kind, operand = "multiply", 1 / float(operand)
        return self.astype(dtype)._then(kind, operand)

    def replaced(self, old: Any, new: Any) -> "Conversion":
        return self._native()._then("replace", old, new)

    def summed(self) -> "Conversion":
        """Takes a running sum from the start of each chunk."""
        return self._native()._then("running_sum", -0.0 if self.dtype.kind == "f" else 0)

    @property
    def core(self) -> _core.Conversion:
        return _compiled(self.operations)

    def _native(self) -> "Conversion":
        return self._reordered(np.dtype(_name(self.dtype)))

    def _cast(self, name: str, kind: str = "cast") -> "Conversion":
        if name == _name(self.dtype):
            return self
        step = Arithmetic(kind, _name(self.dtype), name)
        return Conversion(np.dtype(name), (*self.operations, step))

    def _then(self, kind: str, *operands: Any) -> "Conversion":
        if (name := _name(self.dtype)) in ("b1", "f2"):
            raise NotNative(f"the arithmetic is in {self.dtype}")
        bits = [_bits_of(operand, name) for operand in operands]
        return self._replace(operations=(*self.operations, Arithmetic(kind, name, name, *bits)))

    def _reordered(self, dtype: DType) -> "Conversion":
        if self.dtype == dtype:
            return self
        places = np.arange(dtype.itemsize)
        _reverse_foreign_parts(places, self.dtype, dtype)
        return Conversion(dtype, (*self.operations, Reordering(tuple(places.tolist()))))


Rule = Callable[[Conversion, DType], Conversion]  # `astype` or `saturated`


@dataclass(frozen=True, slots=True)
class Unpacking:
    """A `Rule` that casts stored values to `packed`, and then applies `conversion`.

    `packed` is the dtype that the array is said to have, before any masking or scaling.
    """

    packed: DType
    conversion: Conversion

    @classmethod
    def none(cls, packed: DType) -> "Unpacking":
        return cls(packed, Conversion(packed))

    def __call__(self, stored: Conversion, dtype: DType) -> Conversion:
        return Conversion(dtype, stored.astype(self.packed).operations + self.conversion.operations)


@lru_cache(maxsize=256)
def converting(given: DType, wanted: DType, rule: Rule) -> _core.Conversion | None:
    """Returns None if the core cannot do the conversion."""
    try:
        return rule(Conversion(given), wanted).core
    except NotNative:
        return None


def are_real(*dtypes: DType) -> bool:
    return all(dtype.kind in "iuf" for dtype in dtypes)


def differ_in_byte_order_at_most(stored: DType, wanted: DType) -> bool:
    return stored == wanted or (
        not wanted.hasobject and stored.newbyteorder("<") == wanted.newbyteorder("<")
    )


@lru_cache(maxsize=256)
def _compiled(operations: tuple[Arithmetic | Reordering, ...]) -> _core.Conversion:
    return _core.Conversion(tuple(_with_unpacking_fused(list(operations))))


def _with_unpacking_fused(left: list[Any]) -> Iterator[Arithmetic | Reordering]:
    """A step that is lacking gets an operand that changes no bit."""
    while left:
        step = left.pop(0)
        is_cast = isinstance(step, Arithmetic) and step.kind == "cast"
        if not (is_cast and step.takes[0] in "iu" and step.gives in ("f4", "f8")):
            yield step
            continue
        found = {}
        for kind in "replace", "multiply", "add":
            if left and getattr(left[0], "kind", None) == kind:
                found[kind] = left.pop(0)
        idle = {"replace": np.nan, "multiply": 1, "add": -0.0}
        mark, scale, offset = (
            found[kind].first if kind in found else _bits_of(operand, step.gives)
            for kind, operand in idle.items()
        )
        missing = found["replace"].second if "replace" in found else mark
        yield (
            Arithmetic("unpack", step.takes, step.gives, mark, missing, scale, offset)
            if found
            else step
        )


def _bits_of(number: Any, name: str) -> int:
    return int.from_bytes(np.array(number, name).tobytes(), "little")


def _name(dtype: DType) -> str:
    if (name := dtype.str[1:]) not in _NUMBERS:
        raise NotNative(f"elements of {dtype} are not converted")
    return name


def _reverse_foreign_parts(places: NDArray[np.int64], stored: DType, wanted: DType) -> None:
    """Reverses, in `places`, the bytes of each field whose byte order differs between the dtypes.

    The last axis of `places` runs over the bytes of one value.
    """
    if stored == wanted:
        return
    if stored.fields is not None:
        for name in stored.names or ():
            field, offset, *_ = stored.fields[name]
            part = places[..., offset : offset + field.itemsize]
            _reverse_foreign_parts(part, field, wanted[name])
    elif stored.subdtype is not None:
        items = places.reshape(*places.shape[:-1], -1, stored.base.itemsize)
        _reverse_foreign_parts(items, stored.base, wanted.base)
    else:
        unit = {"U": 4, "c": stored.itemsize // 2}.get(stored.kind, stored.itemsize)
        units = places.reshape(*places.shape[:-1], -1, unit)
        units[...] = units[..., ::-1]
