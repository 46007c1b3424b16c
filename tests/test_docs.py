"""The manual's examples run, each as a program of its own, in the order of their page."""

import re
from pathlib import Path

import pytest
from support.programs import run_program

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/interface.md", "docs/zarr.md", "docs/hdf5.md"])
def test_examples(tmp_path, page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        silent = "distributed" not in example  # it warns when another cluster has its usual port
        assert run_program(example, tmp_path, prelude="", silent=silent) == ""
