"""Gives a dimension to files that each hold one moment, or one member, as a scalar coordinate."""

from collections.abc import Sequence

from fastchunk._datasets.description import Description, Dimension, group_of, name_of, plain
from fastchunk._datasets.names import data_variables
from fastchunk._datasets.times import clocks_of
from fastchunk._parts.calculated import WithFirstAxis
from fastchunk._parts.reads import have_same_values


def scalars_of(file: Description) -> list[str]:
    return [path for path, variable in file.variables.items() if not variable.dimensions]


def scalar_to_join(files: Sequence[Description], along: str | None) -> str | None:
    """Without `along`, that is the one scalar that differs, or the time, if no coordinate does."""

    def differs(path: str) -> bool:
        values = [file.variables[path].values for file in files]
        return not all(have_same_values(values[0], other) for other in values[1:])

    first = files[0]
    if along is not None:
        return (
            None
            if along in first.dims()
            else next((p for p in scalars_of(first) if name_of(p) == along), None)
        )
    if any(one.is_unlimited for one in first.dimensions.values()) or any(
        map(differs, first.coordinates())
    ):
        return None
    differing = list(filter(differs, set(scalars_of(first)) - data_variables(first)))
    times = [path for path in differing if path in clocks_of(first)]
    named = [path for path in times if name_of(path) == "time"]
    return next((own[0] for own in (differing, times, named) if len(own) == 1), None)


def with_dimension(file: Description, scalar: str) -> Description:
    """The scalar, its bounds and the data variables gain it."""
    bounds = file.resolved(
        str(plain(file.variables[scalar].attributes.get("bounds"))), group_of(scalar)
    )
    gaining = {scalar, bounds} | {p for p in data_variables(file) if file.variables[p].dimensions}
    variables = {
        path: one.changed(
            dimensions=(scalar, *one.dimensions), values=WithFirstAxis(one.values), shards=None
        )
        for path, one in file.variables.items()
        if path in gaining
    }
    return file.changed(
        dimensions={scalar: Dimension(1, True)} | file.dimensions,
        variables=file.variables | variables,
    )
