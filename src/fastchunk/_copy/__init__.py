"""Copies one array to another grid of chunks, a slab at a time, within a budget of memory."""
