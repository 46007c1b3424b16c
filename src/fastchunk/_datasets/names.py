"""Finds the dimensions and variables that a user names, and what those need."""

from collections.abc import Collection, Iterable

from fastchunk._datasets.description import Description, group_of, name_of, plain

# These attributes name other variables, without which this one would lose its meaning.
_REFERENCES = (
    *("coordinates", "bounds", "climatology", "grid_mapping", "formula_terms", "cell_measures"),
    *("ancillary_variables", "geometry", "node_coordinates", "node_count", "part_node_count"),
    *("interior_ring", "compress"),
)


def dimension_named(argument: str, name: str, dimensions: Collection[str]) -> str:
    """Returns the dimension with this name. Case is ignored if only one dimension then matches."""
    if (name := str(name).strip()) in dimensions:
        return name
    if len(found := [one for one in dimensions if one.casefold() == name.casefold()]) == 1:
        return found[0]
    raise ValueError(
        f"{argument} names {name!r}, but the dimensions are {', '.join(dimensions) or 'none'}"
    )


def paths_named(name: str, paths: Collection[str]) -> list[str]:
    """Case is ignored if nothing matches exactly."""
    spellings = {path: (path, path[1:], name_of(path)) for path in paths}
    return [path for path, own in spellings.items() if name in own] or [
        path for path, own in spellings.items() if name.casefold() in map(str.casefold, own)
    ]


def referred_to(dataset: Description, path: str) -> set[str]:
    """Returns the variables that one refers to: its coordinates, and those that it names."""
    variable = dataset.variables[path]
    texts = (str(plain(variable.attributes.get(key, ""))) for key in _REFERENCES)
    names = [*variable.dims, *" ".join(texts).replace(":", " ").split()]
    return set(filter(None, (dataset.resolved(name, group_of(path)) for name in names)))


def data_variables(dataset: Description) -> set[str]:
    """Returns the variables that none refers to."""
    return dataset.variables.keys() - set().union(
        *(referred_to(dataset, path) for path in dataset.variables)
    )


def narrowed(dataset: Description, paths: Iterable[str]) -> Description:
    """Keeps these variables, those that they refer to, and their dimensions."""
    waiting, kept = list(paths), set()
    while waiting:
        kept.add(path := waiting.pop())
        waiting += referred_to(dataset, path) - kept if path in dataset.variables else ()
    variables = {path: one for path, one in dataset.variables.items() if path in kept}
    used = {path for variable in variables.values() for path in variable.dimensions}
    kept |= dataset.groups.keys()
    return dataset.changed(
        variables=variables,
        dimensions={path: one for path, one in dataset.dimensions.items() if path in used},
        obstacles={path: reason for path, reason in dataset.obstacles.items() if path in kept},
    )
