"""The manual's examples run, each as a program of its own."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.programs import run_program

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(example, id=f"{page.name}-{number}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S), 1)
]
assert EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES)
def test_example(tmp_path, example):
    if "import torch" in example and not find_spec("torch"):
        pytest.skip("needs torch, which `make test-torch` installs")
    silent = "distributed" not in example  # It warns when another cluster has its usual port.
    assert run_program(example, tmp_path, prelude="", silent=silent) == ""
