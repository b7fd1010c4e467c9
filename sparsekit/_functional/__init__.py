"""Folds, scans and maps along axis 0."""
