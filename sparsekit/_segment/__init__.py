"""Segment reductions, with or without a gather."""
