"""N-dimensional scatter and gather."""
