"""Argument checks, dtype rules, error wording and settings."""
