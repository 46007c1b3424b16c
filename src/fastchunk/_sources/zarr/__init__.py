"""Zarr arrays as sources. zarr parses the metadata."""
