"""Random netCDF files, and what netCDF4 finds in one."""

import netCDF4
import numpy as np

FORMATS = "NETCDF4", "NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"
CLASSIC = ["i1", "i2", "i4", "f4", "f8", "S1"]


def write_random(path, seed):
    random = np.random.default_rng(seed)
    kind = FORMATS[seed % len(FORMATS)]
    with netCDF4.Dataset(path, "w", format=kind) as file:
        _fill_group(file, random, kind == "NETCDF4", {}, depth=0)


def _pick(random, choices):
    return choices[random.integers(len(choices))]


def _fill_group(group, random, is_new, lengths, depth):
    lengths = dict(lengths)
    for nth in random.permutation(5)[: random.integers(2, 5)]:
        is_unlimited = random.random() < 0.4 and (is_new or not lengths)
        lengths[f"d{nth}"] = length = int(random.integers(1, 6))
        group.createDimension(f"d{nth}", None if is_unlimited else length)
    _add_attributes(group, random, is_new)
    types = CLASSIC + (["u1", "u2", "u4", "i8", "u8", str, "enum", "record"] if is_new else [])
    for nth in random.permutation(20)[: random.integers(1, 7)]:
        dims = [dim for dim in lengths if random.random() < 0.5][:3]
        is_coordinate = (
            len(dims) == 1 and dims[0] in group.dimensions.keys() - group.variables.keys()
        )
        name = dims[0] if is_coordinate else f"{_pick(random, ['v', 'été ', 'V_'])}{nth}"
        _add_variable(
            group, name, _pick(random, types), dims, [lengths[d] for d in dims], random, is_new
        )
    for nth in random.permutation(3)[: random.integers(3) if is_new and depth < 2 else 0]:
        _fill_group(group.createGroup(f"g{nth}"), random, is_new, lengths, depth + 1)


def _add_variable(group, name, dtype, dims, shape, random, is_new):
    values, fills, options = random.integers(0, 99, shape), [None, None, 7, 0], {}
    if dtype == "enum":
        dtype = group.createEnumType("i2", f"kind of {name}", {"b": 7, "a": 0, "c": -3})
        values = np.array([7, 0, -3], "i2")[values % 3]
    elif dtype == "record":
        dtype = group.createCompoundType(np.dtype([("a", "i1"), ("b", "f8")]), f"pair of {name}")
        values, fills = np.array(values).astype(dtype.dtype), [None]
    elif dtype is str:
        values, fills = np.array(["", "été", "b c"], object)[values % 3], [None, "-", ""]
    elif dtype == "S1":
        values = np.array([b"", b"a", b" ", b"\xe9"])[values % 4]
        fills = [None, b" ", b"\0", b"\xff"]
    elif dtype[0] == "f":
        fills += [np.nan, -np.inf, 1e20]
    if (
        dims
        and dtype is not str
        and group.data_model.startswith("NETCDF4")
        and random.random() < 0.6
    ):
        options = {"zlib": True, "chunksizes": [int(random.integers(1, n + 1)) for n in shape]}
    variable = group.createVariable(name, dtype, dims, fill_value=_pick(random, fills), **options)
    _add_attributes(variable, random, is_new)
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    written = _pick(random, ["all", "all", "some", "none"])
    if written == "all" or (written == "some" and not dims):
        variable[tuple(map(slice, shape)) or ...] = values
    elif written == "some":
        variable[(slice(1), *map(slice, shape[1:]))] = values[:1]


def _add_attributes(owner, random, is_new):
    values = {
        "text": "two\nlines",
        "empty": "",
        "accents": "été".encode(),
        "latin": b"\xe9t\xe9",
        "short": np.array([1, -2], "i2"),
        "single": np.float32(0.1),
        "odd": np.array([np.nan, np.inf, 1.5]),
        "nan": np.float32("nan"),
        "byte": np.int8(-1),
    }
    if is_new:
        values |= {
            "huge": np.uint64(2**64 - 1),
            "words": ["a", "", "é"],
            "word": "é",
            "none": np.zeros(0, "i4"),
        }
    for name in random.permutation(list(values))[: random.integers(5)]:
        owner.setncattr(name, values[name])


def contents_of(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return _contents(file)


def _exact(value):
    array = np.asarray(value)
    return array.dtype.str[1:].replace("O", "U")[: 1 if array.dtype.kind in "OU" else None], repr(
        array.tolist()
    )


def _attributes(owner):
    return [(name, _exact(owner.getncattr(name, "latin-1"))) for name in owner.ncattrs()]


def _contents(group):
    return {
        "dimensions": [(n, len(d), d.isunlimited()) for n, d in group.dimensions.items()],
        "enums": [(name, one.dtype, one.enum_dict) for name, one in group.enumtypes.items()],
        "records": [(name, one.dtype) for name, one in group.cmptypes.items()],
        "attributes": _attributes(group),
        "variables": [
            (
                name,
                [(dim.group().path, dim.name) for dim in variable.get_dims()],
                getattr(variable.datatype, "name", None),
                _attributes(variable),
                _exact(variable[...]),
            )
            for name, variable in group.variables.items()
        ],
        "groups": [(name, _contents(child)) for name, child in group.groups.items()],
    }


def netcdf_has(plugin):
    """The plugins in netCDF4's wheel for Windows do not load under Wine."""
    with netCDF4.Dataset("probe", "w", diskless=True) as file:
        return getattr(file, f"has_{plugin}_filter")()
