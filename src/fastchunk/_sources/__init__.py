"""Turns another library's metadata into an encoding, and finds its chunks."""
