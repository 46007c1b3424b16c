"""Moves stored bytes between the core and where they are kept: files, stores and file objects."""
