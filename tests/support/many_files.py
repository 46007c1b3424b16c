import xarray


def concatenated(paths, dim="time"):
    """Returns xarray's own concatenation of the decoded files."""
    files = map(xarray.load_dataset, paths)
    return xarray.concat(files, dim, "minimal", "minimal", "override", combine_attrs="override")
