"""Makes symbolic links, where the system can."""

import os
from contextlib import suppress

import pytest


def make_link(link, target):
    if os.name != "nt":
        return link.symlink_to(target)
    # Windows makes links only for privileged users, and Wine only pretends to.
    with suppress(OSError):
        link.symlink_to(target)
    if not link.is_symlink():
        pytest.skip("Windows makes no symbolic links here")
