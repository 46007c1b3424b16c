"""The manual's examples run, each as a program of its own, in the order of their page."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.programs import run_program

ROOT = Path(__file__).parents[1]
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if "```python" in p.read_text()]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples(tmp_path, page):
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert examples
    for example in examples:
        if "import torch" in example and not find_spec("torch"):
            continue  # `make test-torch` runs it
        silent = "distributed" not in example  # it warns when another cluster has its usual port
        assert run_program(example, tmp_path, prelude="", silent=silent) == ""
