"""The manual's examples run, each as a program of its own. Those of one page share a folder."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.programs import run_program

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: examples
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}
assert EXAMPLES


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(tmp_path, page):
    for example in EXAMPLES[page]:
        if "import torch" in example and not find_spec("torch"):
            continue  # `make test-torch` installs it.
        silent = "distributed" not in example  # It warns when another cluster has its usual port.
        silent &= "convert(" not in example  # It says when it unpacks.
        assert run_program(example, tmp_path, prelude="", silent=silent) == ""
