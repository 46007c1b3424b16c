"""No module imports from a layer above its own."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# The highest first. Those between two commas may not use each other.
PYTHON = (
    "__main__, _cli __init__, _convert, _copy xarray zarr h5py, numcodecs _datasets, _api,"
    " _reduce, _parts _cluster _progress, _sources, _storage, _plan, _core"
)
CPP = "binding, hdf5 reduce, read write, engine, geometry codecs, kernels io, base"
PRIVATE_NAMES = {
    r"zarr\.(core|codecs\._)": "zarr_internals.py",
    r"xarray\.(core|coding|backends\.[a-z])": "xarray_internals.py",
}


def violations(layers, uses):
    depth = {name: n for n, layer in enumerate(layers.split(",")) for name in layer.split()}
    return [(file, used) for file, own, used in uses if own != used and depth[used] <= depth[own]]


def python_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "imported":
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


def test_python():
    package = ROOT / "src/fastchunk"
    uses = [
        (path.name, Path(path.relative_to(package).parts[0]).stem, name.split(".")[1])
        for path in package.rglob("*.py")
        for name in python_imports(path)
        if name.startswith("fastchunk.")
    ]
    assert len(uses) > 100
    assert violations(PYTHON, uses) == []


def test_cpp():
    uses = [
        (path.name, path.relative_to(ROOT / "cpp").parts[0], used)
        for path in (ROOT / "cpp").rglob("*.[ch]pp")
        for used in re.findall(r'#include "(\w+)/', path.read_text())
    ]
    assert len(uses) > 100
    assert violations(CPP, uses) == []


@pytest.mark.parametrize(("pattern", "module"), PRIVATE_NAMES.items())
def test_another_librarys_private_modules_are_imported_in_one_place(pattern, module):
    paths = (ROOT / "src").rglob("*.py")
    users = {p.name for p in paths for name in python_imports(p) if re.match(pattern, name)}
    assert users <= {module}


def test_the_check_sees_an_import_upwards_or_sideways():
    uses = [("a", "base", "engine"), ("b", "read", "write"), ("c", "read", "base")]
    assert violations(CPP, uses) == [("a", "engine"), ("b", "write")]
