"""The two reports of `python -m fastchunk`."""
