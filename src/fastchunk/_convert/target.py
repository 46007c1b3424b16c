"""What a conversion writes, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from fastchunk._convert.options import Layout
from fastchunk._convert.publishing.publisher import Publisher
from fastchunk._copy.chunking import element_size_of
from fastchunk._copy.destinations import Destination
from fastchunk._copy.plan import Chunking
from fastchunk._datasets.description import Attributes, Description, exact_form
from fastchunk._datasets.notes import value_as_json
from fastchunk._parts.part import Part
from fastchunk._plan.queries import Indices

# This copies one variable's values, and returns the blobs that the destination must then hold.
CopyValues = Callable[[str, Destination], list[Indices]]


class Target(ABC):
    """Making one checks that the format can hold the dataset, and writes nothing."""

    values: dict[str, Part]  # what is to be copied
    layouts: dict[str, Layout]
    holds_stored_bytes = True  # False if the core writes each chunk straight to its file.

    def chunking(self, path: str) -> Chunking:
        (chunks, shards), size = self.layouts[path], element_size_of(self.values[path])
        copies = (
            2 if self.values[path].dtype.hasobject else int(self.holds_stored_bytes or bool(shards))
        )
        return Chunking(chunks, shards or chunks, size, copies=copies)

    def fill_of(self, path: str) -> Any:
        """Returns what a variable holds where nothing is written, or None if all must be."""
        return None

    @abstractmethod
    def write(self, copy: CopyValues, check_sources: Callable[[], None]) -> None:
        """Writes, checks and publishes the target. `check_sources` is called after the copies."""


class NewTarget(Target):
    """A target that is written whole, rather than appended to."""

    def __init__(
        self,
        publisher: Publisher,
        dataset: Description,
        layouts: dict[str, Layout],
        overwrite: bool,
    ) -> None:
        self._publisher, self._dataset, self._overwrite = publisher, dataset, overwrite
        self.values = {path: variable.values for path, variable in dataset.variables.items()}
        self.layouts = layouts


def difference(planned: Description, found: Description) -> str | None:
    """Names the first thing that a target does not hold as it was planned."""
    if found.obstacles:
        return min(found.obstacles)[1:]
    for kind in "groups", "dimensions", "types", "variables":
        ours, theirs = getattr(planned, kind), getattr(found, kind)
        if odd := ours.keys() ^ theirs.keys():
            return f"the name {min(odd)[1:]!r}"
    for path, dimension in planned.dimensions.items():
        if found.dimensions[path] != dimension:
            return f"the dimension {path[1:]}"
    for path, user_type in planned.types.items():
        if found.types[path].labels != user_type.labels:
            return f"the type {path[1:]}"
    owners = [(path, attributes, found.groups[path]) for path, attributes in planned.groups.items()]
    for path, variable in planned.variables.items():
        other = found.variables[path]
        if (variable.dimensions, variable.values.shape) != (other.dimensions, other.values.shape):
            return f"the dimensions of {path[1:]}"
        if variable.dtype != other.dtype or variable.user_type != other.user_type:
            return f"the type of {path[1:]}"
        owners.append((path, variable.attributes, other.attributes))
    for path, ours, theirs in owners:
        if name := _attribute_that_differs(ours, theirs):
            return f"the attribute {name} of {path[1:] or 'the dataset'}"
    return None


def _attribute_that_differs(planned: Attributes, found: Attributes) -> str | None:
    for name in planned.keys() | found.keys():
        if name not in planned or name not in found:
            return name
        form = exact_form(planned[name])
        is_json = isinstance(form, tuple) and form[:1] == ("JSON",)
        if form != exact_form(found[name]) and not (
            is_json and value_as_json(planned[name]) == value_as_json(found[name])
        ):
            return name
    return None
