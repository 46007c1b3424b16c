"""Converts whole datasets. xarray reads and writes the metadata, and `copy` the large arrays."""
