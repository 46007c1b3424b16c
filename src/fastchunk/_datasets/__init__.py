"""Plain descriptions of what datasets store, which `convert` and the xarray engine share."""
