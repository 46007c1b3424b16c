"""Lazy arrays that are joined, cut and converted without being read."""
