"""Opens all the files that a user names, and keeps the variables that are wanted."""

from collections.abc import Callable, Sequence
from typing import Any

from fastchunk._datasets.agreement import differ
from fastchunk._datasets.description import Description
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.names import data_variables, narrowed, paths_named
from fastchunk._datasets.opening import Opened, open_source


def open_all(
    matches: Sequence[Sequence[str]],
    room: int,
    options: dict[str, Any] | None = None,
    note_one: Callable[[], None] | None = None,
) -> list[list[Opened]]:
    """The values that are held in memory take up to `room` bytes."""
    keeper, opened = Keeper(room), list[list[Opened]]()
    for locations in matches:
        opened.append([])
        for location in locations:
            opened[-1].append(open_source(location, keeper, options))
            if note_one is not None:
                note_one()
    return opened


def with_only(matches: list[list[Description]], names: list[str]) -> list[list[Description]]:
    """Files that hold only other variables are left out."""
    files = [file for own in matches for file in own]
    paths = dict.fromkeys(
        path for file in files for path in (*file.variables, *file.obstacles.keys() - file.groups)
    )
    wanted = set()
    for name in names:
        if not (found := paths_named(name, paths)):
            known = ", ".join(path[1:] for path in paths)
            raise ValueError(f"{files[0].location} has no variable {name!r}; there are {known}")
        wanted.update(found)

    def own_of(file: Description) -> set[str]:
        return wanted & (file.variables.keys() | file.obstacles.keys())

    kinds = {frozenset(file.variables): file for file in files}.values()
    for lacking in (file for file in kinds if not own_of(file)):
        # A file that is like the others but for these variables would leave a gap.
        for holder in filter(own_of, kinds):
            if data_variables(lacking) & data_variables(holder):
                what = f"whether they have {min(own_of(holder))[1:]}"
                raise differ(holder, lacking, what, "leave the second file out")
    return [[narrowed(file, own_of(file)) for file in own if own_of(file)] for own in matches]
