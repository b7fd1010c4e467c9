"""Sums of many arrays, and accumulators that threads share."""
