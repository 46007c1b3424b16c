"""Notices a command line without a target, whose last source would be taken for it."""

import os
import re

from fastchunk._datasets.description import Description
from fastchunk._datasets.joining import combine
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.opening import open_source
from fastchunk._parts.reads import have_same_values


def require_no_source(target: str, sources: list[Description], along: str | None) -> None:
    """Raises ValueError if the old target holds what one more of the sources would."""
    try:
        old = open_source(target, Keeper(2**20)).description
    except (OSError, ValueError):
        return
    last = sources[-1]
    is_shaped_alike = _shapes_of(old) == _shapes_of(last)
    names = (re.sub(r"\d+", "0", os.path.basename(name)) for name in (target, last.location))
    # The members of an ensemble differ only in their values, as a source that was corrected does.
    is_member = is_shaped_alike and (len(sources) > 1 or len(set(names)) == 1)
    if (is_member or _fit_together([*sources, old], along)) and not _is_made_of(
        old, sources, along
    ):
        raise ValueError(
            f"{target} holds data that goes with the sources and is not in them, so it is not "
            "replaced; give a target after it, or delete it first if it is the target"
        )


def _shapes_of(dataset: Description) -> dict[str, tuple[int, ...]]:
    return {path: variable.values.shape for path, variable in dataset.variables.items()}


def _fit_together(files: list[Description], along: str | None) -> bool:
    try:
        combine([files], along)
    except ValueError:
        return False
    return True


def _is_made_of(old: Description, sources: list[Description], along: str | None) -> bool:
    """True if it is what the first source gives, or all but the last, or all."""
    for count in sorted({1, len(sources) - 1, len(sources)} - {0}):
        whole = combine([[source] for source in sources[:count]], along).dataset
        if old.variables.keys() <= whole.variables.keys() and all(
            have_same_values(variable.values, whole.variables[path].values)
            for path, variable in old.variables.items()
        ):
            return True
    return False
